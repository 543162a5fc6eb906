#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/script/parts.h>
#include <rankcheck/properties/script/passes.h>
#include <rankcheck/properties/script/steps.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr int64_t kPassesKept = 4;

// Replicas that have had the same batch at every step so far have the same class.
struct Batches {
  Ints members;
  Ints classes;
  int64_t steps = 0;
  std::map<std::string, Digest> first;  // by set
  bool varies = false;                  // from step to step
  std::string where;
};

// Two ranks' DistributedSamplers do not cut up the same order.
struct Overlap {
  std::string words;
  bool is_certain;  // A subclass with an order of its own may mean to overlap.
};

// Among the same pass of several ranks, each of which takes its own share of all.
std::optional<Overlap> overlap_in(const std::map<int, TrainingPass>& ranks) {
  std::optional<Overlap> found;
  const TrainingPass* seeded = nullptr;
  std::set<int64_t> drawn;
  for (const auto& [rank, pass] : ranks) {
    const PassBegun& start = pass.start;
    const std::string where = " in one epoch of the loader at " + start.where;
    if (!start.seed.empty()) {
      if (seeded == nullptr) seeded = &pass;
      if (seeded->start.seed == start.seed) continue;
      return Overlap{
          fmt::format("ranks {} and {} shuffle with different seeds, {} and {},{}",
                      seeded->start.share[0], rank, seeded->start.seed, start.seed, where),
          true};
    }
    Ints samples = pass.order;
    const bool has_replacement = std::set(samples.begin(), samples.end()).size() < samples.size();
    if (has_replacement) continue;
    const int64_t before_padding = start.size.value_or(0) / start.share[1];
    samples.resize(std::min<int64_t>(std::ssize(samples), before_padding));
    for (const int64_t sample : samples) {
      if (!drawn.insert(sample).second)
        found = {"two ranks train on the same sample" + where, false};
    }
  }
  return found;
}

class Shares {
 public:
  explicit Shares(History& history) : history_(history) {
    history.keep<StepPairs>();
    history.keep<Passes>();
    history.on(this, &Shares::compare_batches);
    history.on(this, &Shares::keep_pass);
  }

  std::optional<Overlap> overlap() const {
    std::optional<Overlap> found;
    for (const auto& [key, ranks] : epochs_) {
      const auto own = overlap_in(ranks);
      if (own && (!found || (own->is_certain && !found->is_certain))) found = own;
    }
    return found;
  }

  std::map<Ints, Batches> batches;  // by the replicas' ranks
  std::string training_line;        // of the first loader that trained, if any did

 private:
  void compare_batches(int /*rank*/, const PairedStep& paired) {
    const auto& [set, step] = paired.first();
    const bool are_replicas =
        set.sort == ParameterSet::kDdp || set.sort == ParameterSet::kSharded ||
        (set.sort == ParameterSet::kOther && history_.terms.replicas == ScriptTerms::kAll);
    const auto has_batch = [](const auto& each) { return each.second.step.batch.has_value(); };
    if (!are_replicas || paired.ranks.size() < std::max<size_t>(2, set.members.size()) ||
        !std::ranges::all_of(paired.ranks, has_batch))
      return;
    Batches& all = batches[set.members];
    if (all.steps++ == 0) {
      for (const auto& each : paired.ranks) all.members.push_back(each.first);
      all.classes.resize(all.members.size());
      all.where = step.where;
    }
    // Each optimizer has its own batches, which may each be constant.
    all.varies |= all.first.try_emplace(paired.set, step.batch).first->second != step.batch;
    std::map<std::pair<int64_t, Digest>, int64_t> classes;
    for (size_t index = 0; const auto& each : paired.ranks) {
      int64_t& own = all.classes[index++];
      own = classes.try_emplace({own, each.second.step.batch}, classes.size()).first->second;
    }
  }

  void keep_pass(int rank, const TrainingPass& pass) {
    if (rank == 0 && training_line.empty()) training_line = pass.start.where;
    // Any other division may be one among several, as in an ensemble.
    if (pass.number <= kPassesKept && pass.start.share == Ints{rank, history_.c.world})
      epochs_[{pass.loader, pass.number}][rank] = pass;
  }

  const History& history_;
  std::map<std::pair<std::string, int64_t>, std::map<int, TrainingPass>> epochs_;
};

Outcome judge_shares(const Trial& trial) {
  Outcome outcome;
  if (!trial.scope.as<ScriptTerms>().is_sharded) return outcome;
  const auto& shares = history_of(trial).get<Shares>();
  const std::string& loader = shares.training_line;
  for (const auto& [group, batches] : shares.batches) {
    const int64_t distinct = std::ranges::max(batches.classes) + 1;
    // The first may differ by chance, since it alone validates or logs, and draws as it does so.
    const bool is_first_apart = distinct == 2 && batches.members.size() > 2 &&
                                std::ranges::count(batches.classes, batches.classes[0]) == 1;
    if ((distinct == 1 || is_first_apart) && batches.varies) {
      return Outcome::broken(fmt::format(
          "ranks {} train on the same batches, in every step at {}\n{}Usually mended by a "
          "DistributedSampler, or by a seed for the data that depends on the rank.\n{}",
          fmt::join(batches.members.begin() + distinct - 1, batches.members.end(), ", "),
          batches.where, loader.empty() ? "" : "They come from the loader at " + loader + ".\n",
          trial.scope.contract.hint("that is meant", "data", "any")));
    }
    if (distinct < std::ssize(batches.members) && batches.varies) {
      outcome = {
          Outcome::kWarns,
          fmt::format("Some replicas train on the same batches in every step at {}. Is the data "
                      "shared out by LOCAL_RANK?",
                      batches.where)};
    }
    // One batch alone cannot be told from dummy data.
    if (outcome.state == Outcome::kSkipped && (distinct > 1 || batches.steps > 1))
      outcome = Outcome::holds();
  }
  if (const auto overlap = shares.overlap()) {
    const std::string words =
        overlap->words +
        "\nTheir shares overlap, and other samples are left out. Usually mended by giving every "
        "rank's sampler the same seed and the same epoch.";
    if (!overlap->is_certain) return {Outcome::kWarns, words};
    return Outcome::broken(words + "\n" + trial.scope.contract.hint("that is meant", "data", "any"),
                           "overlap");
  }
  return outcome;
}

}  // namespace

ScriptProperty data_sharded() {
  return {
      {"data-sharded",
       "Replicas don't all train on the same batches, and their DistributedSamplers shuffle alike.",
       {"steps", "batches"}},
      [](History& history) { history.keep<Shares>(); },
      judge_shares};
}

}  // namespace rankcheck::properties::script
