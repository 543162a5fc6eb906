#include <fmt/format.h>
#include <rankcheck/properties/script/combining.h>
#include <rankcheck/properties/script/replicas.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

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
  return "\nUsually this step's gradients were not reduced, or its update used a number that is "
         "one "
         "rank's own, such as its loss.";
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

}  // namespace

Outcome drifted(const Drift& drift, const Trial& trial) {
  std::string words = fmt::format("{} differs between rank {} and rank {} after step {}, at {}",
                                  drift.parameter, drift.ranks[0], drift.ranks[1],
                                  std::max(drift.steps[0], drift.steps[1]), drift.where);
  if (drift.kept > 0) {
    words += fmt::format("\nThey had kept it equal through {} on different data.",
                         counted(drift.kept, "step"));
  }
  words +=
      cause_in_words(drift) + "\n" +
      trial.scope.contract.hint("that is meant", "replicas", drift.kept > 0 ? "wrapped" : "none");
  return Outcome::broken(std::move(words), "", drift_lanes(drift, trial.c.world));
}

namespace {

Inquiry inquire_replicas(const Trial& trial) {
  const History& history = training_in(trial);
  const ScriptTerms::Replicas promised = history.terms.replicas;
  if (promised == ScriptTerms::kNone)
    return {Outcome::inapplicable("the contract says replicas=none; leave that out to check it")};
  const auto& replicas = history.get<Replicas>();
  if (replicas.drift) return {drifted(*replicas.drift, trial)};
  if (auto lack = lack_of_training(history)) return {*std::move(lack)};
  if (std::ranges::none_of(Courses::in(history), &Course::steps)) {
    return {{Outcome::kUnknown,
             "every step was skipped, since its gradients were not finite\nA run with a smaller "
             "loss scale did not mend that. Try the script without mixed precision."}};
  }
  if (replicas.has_lost_steps && replicas.replicated.empty())
    return {{Outcome::kUnknown, "the weights were not finite, so no step could be compared"}};
  if (promised == ScriptTerms::kTrained || promised == ScriptTerms::kReduced) {
    Inquiry inquiry =
        replicas.has_lost_steps ? Inquiry{Outcome::holds()} : inquire_combining(trial);
    if (inquiry.outcome.state != Outcome::kHolds) return inquiry;
  }
  if (replicas.is_end_in_doubt) return {Outcome::skipped()};
  if (!replicas.replicated.empty()) return {Outcome::holds()};
  return {Outcome::inapplicable(
      "no ranks keep a weight equal while they do different work, as under FSDP or tensor "
      "parallelism. " +
      trial.scope.contract.hint("all weights must be equal", "replicas", "all"))};
}

}  // namespace

ScriptProperty replicas_agree() {
  return inquiring<inquire_replicas>(
      {"replicas-agree",
       "The ranks combine their work, and their copies of a weight have the same bits at the next "
       "forward.",
       {"steps"}},
      [](History& history) { history.keep<Replicas>(); });
}

}  // namespace rankcheck::properties::script
