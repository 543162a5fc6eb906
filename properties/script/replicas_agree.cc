#include <fmt/format.h>
#include <rankcheck/properties/script/parts.h>
#include <rankcheck/properties/script/steps.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

struct Drift {
  // What differed first.
  enum Cause { kUnknown, kWeights, kUnreduced, kGradients, kSettings, kState, kUnstepped } cause;
  std::string parameter;
  std::array<int64_t, 2> ranks;
  std::array<int64_t, 2> steps;
  std::string where;
  std::array<std::string, 2> settings;
};

using NameSet = std::set<std::string>;

// The first of the parameters that both sets have, and for which `part` differs.
std::optional<std::string> first_difference(const ParameterSet& a, const ParameterSet& b,
                                            Digests ParameterSet::* part,
                                            const NameSet* only = nullptr) {
  if ((a.*part).empty() || (b.*part).empty() || a.*part == b.*part) return std::nullopt;
  for (size_t index = 0; index < a.names.size(); ++index) {
    const std::string& name = a.names[index];
    const auto other = static_cast<size_t>(std::ranges::find(b.names, name) - b.names.begin());
    if (other < b.names.size() && (a.*part).at(index) != (b.*part).at(other) &&
        (only == nullptr || only->contains(name)))
      return name;
  }
  return std::nullopt;
}

Drift::Cause cause_of(const PairedStep::Part& a, const PairedStep::Part& b, const NameSet* only) {
  if (a.set.gradients.empty()) return Drift::kUnknown;
  if (first_difference(a.set, b.set, &ParameterSet::before, only)) return Drift::kWeights;
  if (first_difference(a.set, b.set, &ParameterSet::gradients, only))
    return a.set.is_synced && b.set.is_synced ? Drift::kGradients : Drift::kUnreduced;
  return a.step.settings != b.step.settings ? Drift::kSettings : Drift::kState;
}

NameSet equal_before(const PairedStep& paired) {
  const ParameterSet& own = paired.first().set;
  NameSet equal;
  for (const std::string& name : own.names) {
    const NameSet one = {name};
    const auto agrees = [&](const auto& each) {
      const ParameterSet& theirs = each.second.set;
      return !theirs.before.empty() && !first_difference(own, theirs, &ParameterSet::before, &one);
    };
    if (std::ranges::all_of(paired.ranks, agrees)) equal.insert(name);
  }
  return equal;
}

class Replicas {
 public:
  explicit Replicas(History& history)
      : promised_(history.terms.replicas), steps_(history.keep<StepPairs>()) {
    if (promised_ == ScriptTerms::kNone) return;
    history.on(this, &Replicas::compare);
    history.on<ModelsAtEnd>([this](int rank, const ModelsAtEnd& models) {
      for (const ParameterSet& set : models.sets) at_end_[set.model_key()][rank] = set;
    });
    history.on(this, &Replicas::compare_at_end);
  }

  int64_t compared = 0;
  std::optional<Drift> drift;
  std::optional<Drift> unwrapped_drift;  // of parameters that only started equal
  std::string unstepped_difference;      // a parameter of a model that no optimizer has stepped

 private:
  void compare(int /*rank*/, const PairedStep& paired) {
    const auto& [rank, own] = *paired.ranks.begin();
    if (paired.ranks.size() < 2 || own.set.names.empty()) return;
    const bool is_promised = own.set.sort != ParameterSet::kOther || promised_ == ScriptTerms::kAll;
    const auto [equal, is_first] = started_equal_.try_emplace(paired.set);
    if (!is_promised && is_first) equal->second = equal_before(paired);
    compared += is_promised ? 1 : 0;
    const NameSet* only = is_promised ? nullptr : &equal->second;
    std::optional<Drift>& found = is_promised ? drift : unwrapped_drift;
    for (const auto& [other, theirs] : paired.ranks) {
      if (found && found->steps[0] <= own.step.number) return;
      const auto parameter = first_difference(own.set, theirs.set, &ParameterSet::values, only);
      if (!parameter) continue;
      found = {cause_of(own, theirs, only),
               *parameter,
               {rank, other},
               {own.step.number, theirs.step.number},
               own.step.where,
               {own.step.settings, theirs.step.settings}};
    }
  }

  // A step that no other rank takes is never paired. Its harm shows at the end, unless the ranks
  // have been brought together again, as DDP's join does.
  void compare_at_end(int /*rank*/, const RunEnded& /*event*/) {
    for (const auto& [model, ranks] : at_end_) {
      const auto& [rank, own] = *ranks.begin();
      for (const auto& [other, theirs] : ranks) {
        const StepPairs::Latest a = steps_.latest(model, rank);
        const StepPairs::Latest b = steps_.latest(model, other);
        const auto parameter = first_difference(own, theirs, &ParameterSet::values);
        if (drift || !parameter) continue;
        if (a.step == 0 && b.step == 0) unstepped_difference = *parameter;
        if (std::tie(a.calls, a.repeat) == std::tie(b.calls, b.repeat)) continue;
        drift = {Drift::kUnstepped,
                 *parameter,
                 {rank, other},
                 {a.step, b.step},
                 a.step > b.step ? a.where : b.where};
      }
    }
  }

  ScriptTerms::Replicas promised_;
  const StepPairs& steps_;
  std::map<std::string, NameSet> started_equal_;                   // by set
  std::map<std::string, std::map<int64_t, ParameterSet>> at_end_;  // by model and rank
};

std::string cause_in_words(const Drift& drift) {
  switch (drift.cause) {
    case Drift::kWeights:
      return "\nThe weights differed before the step.\nUsually something changes or loads them on "
             "some "
             "ranks only, or a rank has skipped a step.";
    case Drift::kUnreduced:
      return "\nThe gradients differed first: they were never reduced, since no synchronised "
             "forward "
             "went through DDP.\nUsually mended by calling the DDP model, not its .module, and by "
             "leaving no_sync for the last batch.";
    case Drift::kGradients:
      return "\nThe gradients differed first, from equal weights.\nUsually something changes them "
             "after "
             "they are reduced, by an amount that differs between ranks.";
    case Drift::kSettings:
      return fmt::format(
          "\nThe optimizer's settings differed first, with equal weights and gradients:\n"
          "  rank {}  {}\n  rank {}  {}\nUsually mended by giving a scheduler the same "
          "steps and values on every rank.",
          drift.ranks[0], drift.settings[0], drift.ranks[1], drift.settings[1]);
    case Drift::kState:
      return "\nThe weights, gradients and settings were equal, so the optimizer's state differs.\n"
             "Usually it was loaded on some ranks only, or a rank has taken fewer steps.";
    case Drift::kUnstepped:
      return fmt::format(
          "\nRank {} took {} and rank {} took {}.\nUsually mended by deciding on all ranks "
          "together whether to step.",
          drift.ranks[0], counted(drift.steps[0], "step"), drift.ranks[1], drift.steps[1]);
    case Drift::kUnknown:
      break;
  }
  return "";
}

Json drift_lanes(const Drift& drift, int64_t world) {
  Json ranks(world, Json::array());
  for (const size_t side : {0, 1}) {
    Json& lane = ranks[drift.ranks[side]];
    const int64_t step = drift.steps[side];
    for (int64_t before = std::max<int64_t>(1, step - 2); before < step; ++before)
      lane.push_back({{"text", fmt::format("step {}", before)}, {"where", drift.where}});
    lane.push_back({{"text", fmt::format("step {}: {}", step, drift.parameter)},
                    {"where", drift.where},
                    {"parts", true}});
  }
  return {{"type", "lanes"},
          {"ranks", ranks},
          {"caption", "The steps up to the one after which the replicas differ."}};
}

std::string drift_in_words(const Drift& drift) {
  return fmt::format("{} differs between rank {} and rank {} after step {}, at {}", drift.parameter,
                     drift.ranks[0], drift.ranks[1], std::max(drift.steps[0], drift.steps[1]),
                     drift.where);
}

Outcome judge_replicas(const Trial& trial) {
  const Replicas& replicas = history_of(trial).get<Replicas>();
  if (const auto& drift = replicas.drift)
    return Outcome::broken(drift_in_words(*drift) + cause_in_words(*drift), "",
                           drift_lanes(*drift, trial.c.world));
  if (!replicas.unstepped_difference.empty()) {
    return {Outcome::kWarns,
            fmt::format("DDP's {} differs between ranks when the script ends. No torch optimizer "
                        "stepped it, so no step could be checked.",
                        replicas.unstepped_difference)};
  }
  if (const auto& drift = replicas.unwrapped_drift) {
    return {Outcome::kWarns,
            fmt::format(
                "{} started equal on all ranks and then drifted apart, at {}. Neither DDP nor a "
                "DTensor holds it.\n{}",
                drift->parameter, drift->where,
                trial.scope.contract.hint("it is meant to stay the same", "replicas", "all"))};
  }
  return replicas.compared > 0 ? Outcome::holds() : Outcome::skipped();
}

}  // namespace

ScriptProperty replicas_agree() {
  return {
      {"replicas-agree",
       "DDP's parameters and a DTensor's replicas have the same bits after every optimizer step.",
       {"steps"}},
      [](History& history) { history.keep<Replicas>(); },
      judge_replicas};
}

}  // namespace rankcheck::properties::script
