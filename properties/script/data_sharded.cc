// Ranks that hold parts of one model rightly get the same data, and augmentation makes the same
// samples look different. So the same data is only a suspicion. It is a fault if the ranks, with
// chance taken out, compute the very same gradients from it and then reduce those.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/script/overlap.h>
#include <rankcheck/properties/script/shares.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

// As many as the worker looks at closely.
constexpr int64_t kTwinSteps = 3;

bool have_same_inputs(const Shares& shares, RankPair ranks) {
  const auto both = shares.batches.find(ranks);
  return both != shares.batches.end() && !both->second.differ && both->second.vary;
}

// From every training loader. A stream has no indices, but may give the same first batch.
bool have_same_samples(const Shares& shares, RankPair ranks) {
  bool has_any = false;
  for (const auto& [key, epoch] : shares.epochs) {
    if (!epoch.passes.contains(ranks[0]) || !epoch.passes.contains(ranks[1])) continue;
    const Ints& ours = epoch.samples.at(ranks[0]);
    const Ints& theirs = epoch.samples.at(ranks[1]);
    const auto [a, b] = std::ranges::mismatch(ours, theirs);
    const Digest& first = epoch.passes.at(ranks[0]).first_batch;
    if (ours.empty() ? !first || first != epoch.passes.at(ranks[1]).first_batch
                     : a != ours.end() && b != theirs.end())
      return false;
    has_any = true;
  }
  return has_any;
}

// Repeated augmentation gives one process each sample several times in a row, and so may give all
// of a few ranks the same ones.
bool repeats_on_purpose(const Shares& alone) {
  return std::ranges::any_of(alone.epochs, [](const auto& each) {
    if (each.second.passes.empty()) return false;
    Ints order = each.second.samples.begin()->second;
    const size_t length = order.size();
    return length > 1 && 2 * std::ranges::unique(order).size() >= length - 1;
  });
}

class Duplicates {
 public:
  explicit Duplicates(const Trial& trial)
      : trial_(trial),
        history_(training_in(trial)),
        shares_(history_.get<Shares>()),
        courses_(Courses::in(history_)) {}

  // None if there are none.
  std::optional<Inquiry> inquire() const {
    for (const auto& [ranks, batches] : shares_.batches) {
      if (auto inquiry = is_suspect(ranks) ? inquire(ranks) : std::nullopt) return inquiry;
    }
    return std::nullopt;
  }

 private:
  bool is_suspect(RankPair ranks) const {
    const auto& a = courses_[ranks[0]].first_look;
    const auto& b = courses_[ranks[1]].first_look;
    const auto both = shares_.batches.find(ranks);
    if (both == shares_.batches.end() || (a && b && !used_same_weights(*a, *b))) return false;
    return both->second.differ ? have_same_samples(shares_, ranks) : both->second.vary;
  }

  std::optional<Inquiry> inquire(RankPair ranks) const {
    const Course& a = courses_[ranks[0]];
    const bool are_inputs_same = have_same_inputs(shares_, ranks);
    // Ranks whose forwards meet may hold shards that are equal by symmetry.
    const bool may_be_shards = a.is_mixed() || courses_[ranks[1]].is_mixed();
    if (are_inputs_same &&
        (!a.first_look || (!may_be_shards && did_same_work(a, courses_[ranks[1]]))))
      return {{duplicated(ranks, true)}};

    const std::string purpose =
        may_be_shards ? fmt::format("the same work as rank {}", ranks[1]) : "the same work";
    const Probe probe{
        purpose, kTwinSteps, {"twin"}, may_be_shards ? std::optional(ranks[1]) : std::nullopt};
    const Run* run = run_of(trial_, probe);
    if (run == nullptr) return {{Outcome::skipped(), probe}};
    const History& twin = History::of(*run);
    const Course& ours = Courses::in(twin)[ranks[0]];
    const Course& theirs = Courses::in(twin)[ranks[1]];
    if (!ours.first_look || !theirs.first_look) {
      return {{{Outcome::kUnknown,
                fmt::format("rank {} and rank {} get the same data, and a run that was to show "
                            "whether they do the same work with it did not get to a step",
                            ranks[0], ranks[1])}}};
    }
    // Two ranks' gradients cancel, and then only an optimizer would tell of the step.
    const bool has_stepped = ours.last_look.step > 0 || ours.looks_to_change >= a.looks_to_change;
    const bool is_reduced =
        a.has_changed_in_use && has_stepped && used_same_weights(ours.last_look, theirs.last_look);
    if (!did_same_work(ours, theirs) || (may_be_shards && !is_reduced)) return std::nullopt;
    if (are_inputs_same) return {{duplicated(ranks, true)}};
    if (!have_same_inputs(twin.get<Shares>(), ranks)) return std::nullopt;
    const Run* alone = run_of(trial_, kOnOneProcess);
    if (alone == nullptr && can_run_alone(trial_.scope))
      return {{Outcome::skipped(), kOnOneProcess}};
    if (alone != nullptr && repeats_on_purpose(History::of(*alone).get<Shares>()))
      return std::nullopt;
    return {{duplicated(ranks, false)}};
  }

  Outcome duplicated(RankPair ranks, bool are_inputs_same) const {
    Ints all = {ranks[0]};
    for (int64_t rank = ranks[1]; rank < history_.c.world; ++rank) {
      if (is_suspect({ranks[0], rank})) all.push_back(rank);
    }
    const bool is_by_node = history_.c.node_of(all[0]) != history_.c.node_of(all[1]);
    return Outcome::broken(fmt::format(
        "ranks {} train on the same {}, in every step at {}\n{}{}Usually mended by {}.\n{}",
        fmt::join(all, ", "), are_inputs_same ? "batches" : "samples", courses_[ranks[0]].where,
        shares_.loader.empty() ? "" : "They come from the loader at " + shares_.loader + ".\n",
        are_inputs_same ? "" : "Only their random augmentation differs.\n",
        is_by_node ? "sharing out the data by RANK, and not by LOCAL_RANK"
                   : "a DistributedSampler, or by a seed for the data that depends on the rank",
        trial_.scope.contract.hint("that is meant", "data", "any")));
  }

  const Trial& trial_;
  const History& history_;
  const Shares& shares_;
  const std::vector<Course>& courses_;
};

// For a run with no fault.
Outcome without_fault(const History& history) {
  const auto& shares = history.get<Shares>();
  const Course& course = *std::ranges::find_if(Courses::in(history), &Course::has_trained);
  const auto any_pair = [&](bool Shares::Batches::* fact) {
    return std::ranges::any_of(shares.batches, [&](const auto& each) { return each.second.*fact; });
  };
  if (!course.first_look && shares.batches.empty())
    return Outcome::inapplicable("the script made no backward pass, so it has no training batch");
  // Dropout makes losses differ on one batch, so they stand for it only where no module is called.
  const bool is_seen = std::ranges::any_of(Courses::in(history), &Course::has_inputs) ||
                       !shares.loader.empty() || !course.last_look.has_modules;
  if (!is_seen) {
    return {Outcome::kUnknown,
            "the script trained, but rankcheck recognised no batch\nIt looks for tensors among the "
            "arguments of the model and of its parts, and at DataLoaders."};
  }
  if (any_pair(&Shares::Batches::differ)) return Outcome::holds();
  if (any_pair(&Shares::Batches::vary) || shares.batches.empty()) {
    return Outcome::inapplicable(
        "the ranks work on each batch together, as under tensor or pipeline parallelism; to check "
        "it, give the script more than one such group");
  }
  return Outcome::inapplicable(
      "all ranks had one and the same batch throughout, as with dummy data; give the script real "
      "data, and at least two steps");
}

Inquiry inquire_shares(const Trial& trial) {
  const History& history = training_in(trial);
  if (!history.terms.is_sharded)
    return {Outcome::inapplicable("the contract says data=any; leave that out to check it")};
  if (auto lack = lack_of_training(history)) return {*std::move(lack)};
  if (auto inquiry = Duplicates(trial).inquire()) return *std::move(inquiry);
  return inquire_overlap(trial).value_or(Inquiry{without_fault(history)});
}

}  // namespace

ScriptProperty data_sharded() {
  return inquiring<inquire_shares>(
      {"data-sharded",
       "No two ranks do the very same work, and no shares overlap for want of a common seed.",
       {"steps", "batches"}},
      [](History& history) { history.keep<Shares>(); });
}

}  // namespace rankcheck::properties::script
