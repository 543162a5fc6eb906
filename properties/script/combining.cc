#include <fmt/format.h>
#include <rankcheck/properties/script/combining.h>
#include <rankcheck/properties/script/replicas.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr const char* kFlipped = "which weights are shared";
// A gradient may be applied a step late.
constexpr int64_t kStepsToShow = 2;

class Combining {
 public:
  explicit Combining(const Trial& trial)
      : trial_(trial),
        history_(training_in(trial)),
        courses_(Courses::in(history_)),
        replicas_(history_.get<Replicas>()),
        is_mixed_(std::ranges::any_of(courses_, &Course::is_mixed)),
        must_combine_(history_.terms.replicas == ScriptTerms::kTrained) {
    for (int64_t rank = 0; rank < std::ssize(courses_); ++rank) {
      if (courses_[rank].steps > 0) last_ = rank;
    }
    for (const auto& [ranks, pair] : replicas_.pairs) {
      has_promised_ |= pair.has_promised;
      for (const auto& [name, twins] : pair.others) {
        is_any_bound_ |= twins.is_bound;
        if (!twins.is_together()) continue;
        for (const int64_t rank : ranks) shared_.emplace(name, rank);
      }
    }
  }

  Inquiry inquire() const {
    if (!courses_[last_].first_look) return {Outcome::holds()};  // It has no gradients to follow.
    // What a forward has sent may have been only a loss for the log. If it was activations, the
    // gradients of one step reach the other ranks in the next.
    const bool is_in_doubt = !is_mixed_ || (replicas_.first_together == 0 && has_suspects() &&
                                            courses_[last_].steps >= first_change() + kStepsToShow);
    const bool may_work_alone =
        must_combine_ && !has_promised_ && is_in_doubt && !Learnt::in(trial_.scope).does_combine;
    if (may_work_alone || has_suspects()) {
      const Probe probe{kFlipped, steps_to_probe(may_work_alone), {}, last_};
      const Run* run = run_of(trial_, probe);
      if (run == nullptr) return {Outcome::skipped(), probe};
      if (auto outcome = judge_probe(*run, may_work_alone)) return {*std::move(outcome)};
    }
    for (const auto& [ranks, pair] : replicas_.pairs) {
      if (auto outcome = must_combine_ ? judge_pair(ranks, pair) : std::nullopt)
        return {*std::move(outcome)};
    }
    return {Outcome::holds()};
  }

 private:
  // Both ranks have trained it, whole and of one size, and nothing has made it equal.
  bool is_loose(const std::string& name, const Replicas::Twins& twins, RankPair ranks) const {
    const auto size_on = [&](int64_t rank) -> int64_t {
      const auto use = courses_[rank].used.find(name);
      return use == courses_[rank].used.end() || use->second.is_gathered ? 0 : use->second.size;
    };
    return twins.has_changed && twins.has_differed && !twins.is_together() &&
           size_on(ranks[0]) > 0 && size_on(ranks[0]) == size_on(ranks[1]);
  }

  // Those that neither rank shares with any other.
  Names lone_weights(RankPair ranks, const Replicas::Pair& pair) const {
    Names names;
    for (const auto& [name, twins] : pair.others) {
      if (is_loose(name, twins, ranks) &&
          !(shared_.contains({name, ranks[0]}) && shared_.contains({name, ranks[1]})))
        names.push_back(name);
    }
    return names;
  }

  // Ranks that work on one batch together hold shards.
  bool has_suspects() const {
    return std::ranges::any_of(replicas_.pairs, [&](const auto& each) {
      const auto& [ranks, pair] = each;
      return ranks[1] == last_ && (pair.differs_in_data || !is_mixed_) &&
             !lone_weights(ranks, pair).empty();
    });
  }

  int64_t first_change() const {
    return static_cast<int64_t>(courses_[last_].first_change.value_or(0)) + 1;
  }

  std::optional<int64_t> steps_to_probe(bool may_work_alone) const {
    if (!may_work_alone) return first_change();
    if (replicas_.first_together == 0) return std::nullopt;
    return std::max(first_change(), replicas_.first_together) + kStepsToShow;
  }

  std::optional<Outcome> judge_probe(const Run& run, bool may_work_alone) const {
    const std::vector<Course>& probed = Courses::in(History::of(run));
    bool is_repeatable = !run.fired.empty();
    bool has_reached_any = false;
    for (int64_t rank = 0; rank < last_; ++rank) {
      if (courses_[rank].steps == 0) continue;
      // What the script itself reduces within its backward pass differs, and is no chance.
      const auto loss_of = [](const Course& each) { return each.first_look.value_or(Look()).loss; };
      is_repeatable &= loss_of(courses_[rank]) == loss_of(probed[rank]);
      has_reached_any |= has_changed(courses_[rank], probed[rank]);
    }
    if (!is_repeatable) {
      if (!may_work_alone || replicas_.first_together > 0) return std::nullopt;
      return Outcome{
          Outcome::kUnknown,
          "the ranks' weights differ, and rankcheck cannot tell whether they are shards\n"
          "Two runs of the script differ by chance. Give it a fixed seed."};
    }
    for (const auto& [ranks, pair] : replicas_.pairs) {
      for (const auto& [name, twins] : pair.others) {
        if (ranks[1] == last_ && is_loose(name, twins, ranks) &&
            is_reached(name, courses_[ranks[0]], probed[ranks[0]]))
          return reduced_and_different(name, twins, ranks);
      }
    }
    // A gradient that is reduced within the graph is turned round too late to reach others.
    const bool is_overwritten = !has_changed(courses_[last_], probed[last_]);
    if (may_work_alone && !has_reached_any && (!is_any_bound_ || is_overwritten))
      return never_combined();
    return std::nullopt;
  }

  static bool has_changed(const Course& plain, const Course& probed) {
    const auto [ours, theirs] = std::ranges::mismatch(plain.weights, probed.weights);
    return (ours != plain.weights.end() && theirs != probed.weights.end()) ||
           (probed.last_weights && probed.last_weights != plain.last_weights);
  }

  // By the first step that changes anything. After that, shards depend on each other too.
  static bool is_reached(const std::string& name, const Course& plain, const Course& probed) {
    if (!plain.first_change || *plain.first_change >= probed.early.size()) return false;
    const Values& ours = plain.early[*plain.first_change];
    const Values& theirs = probed.early[*plain.first_change];
    return ours.contains(name) && theirs.contains(name) && ours.at(name) != theirs.at(name);
  }

  std::optional<Outcome> judge_pair(RankPair ranks, const Replicas::Pair& pair) const {
    if (!pair.differs_in_data) return std::nullopt;
    const Names lone = lone_weights(ranks, pair);
    const auto is_together = [](const auto& each) { return each.second.is_together(); };
    if (pair.has_promised || std::ranges::any_of(pair.others, is_together))
      return is_mixed_ || lone.empty() ? std::nullopt : std::optional(left_out(lone, ranks));

    // Whole copies of one model, on different data. Experts are sent their tokens.
    const auto is_copy = [&](const auto& each) { return each.second.started_equal; };
    const auto is_apart = [&](const auto& each) {
      return is_loose(each.first, each.second, ranks);
    };
    if (!std::ranges::all_of(pair.others, is_copy) || std::ranges::none_of(pair.others, is_apart))
      return std::nullopt;
    if (is_mixed_) {
      const auto is_part = [](const Course& each) {
        return each.is_stage || each.last_look.has_exchanged;
      };
      if (lone.empty() || !pair.has_inputs || std::ranges::any_of(courses_, is_part))
        return std::nullopt;
      if (!history_.has_order) return Outcome::skipped();
    }
    return Outcome::broken(
        fmt::format("rank {} and rank {} start from the same weights, train on different data at "
                    "{}, and are never made equal again\nUsually the gradients are not reduced, or "
                    "only within a group that lacks one of the two.\n{}",
                    ranks[0], ranks[1], courses_[ranks[0]].where,
                    waiver("each is meant to train a model of its own")),
        "apart");
  }

  std::string waiver(const char* condition) const {
    return trial_.scope.contract.hint(condition, "replicas", "reduced");
  }

  Outcome reduced_and_different(const std::string& name, const Replicas::Twins& twins,
                                RankPair ranks) const {
    return Outcome::broken(
        fmt::format(
            "{} differs between rank {} and rank {} after step {}, at {}\n{}\n{}", name, ranks[0],
            ranks[1], courses_[ranks[0]].first_change.value_or(0) + 1, courses_[ranks[0]].where,
            twins.started_equal
                ? "It started equal, and its gradient is reduced across them, but their "
                  "updates differ.\nUsually each rank gets another result from the "
                  "reduction, or then scales or clips it by a number of its own."
                : "Its gradient is reduced across them, but it differed from the "
                  "start.\nUsually mended by broadcasting the weights from rank 0 before "
                  "training.",
            trial_.scope.contract.hint("that is meant, as in gossip", "replicas", "wrapped")),
        "reduced");
  }

  Outcome never_combined() const {
    return Outcome::broken(
        fmt::format("the ranks train at {}, and never combine their work\nWith rank {}'s gradients "
                    "turned round, no other rank's weights changed.\nUsually mended by wrapping "
                    "the model in DDP, or by averaging the gradients before each step.\n{}{}",
                    courses_[last_].where, last_,
                    trial_.last(Role::kCase)->was_cut
                        ? "If they average their weights only later, raise --steps.\n"
                        : "",
                    waiver("each is meant to train a model of its own")),
        "alone");
  }

  Outcome left_out(const Names& names, RankPair ranks) const {
    return Outcome::broken(
        fmt::format(
            "{} differs between rank {} and rank {}, which keep other weights equal, at "
            "{}\n{} trained, but left out of the reduction.\nUsually it is made outside the "
            "wrapped model, or after the list of what to reduce.\n{}",
            names[0], ranks[0], ranks[1], courses_[ranks[0]].where,
            names.size() == 1 ? "It is" : fmt::format("It and {} more are", names.size() - 1),
            waiver("each rank is meant to have its own")),
        "left out");
  }

  const Trial& trial_;
  const History& history_;
  const std::vector<Course>& courses_;
  const Replicas& replicas_;
  bool is_mixed_;
  bool must_combine_;
  int64_t last_ = 0;  // of the ranks that have taken a step
  bool has_promised_ = false;
  bool is_any_bound_ = false;
  std::set<std::pair<std::string, int64_t>> shared_;  // each weight and rank that has a replica
};

}  // namespace

Inquiry inquire_combining(const Trial& trial) { return Combining(trial).inquire(); }

bool has_probed_combining(const Trial& trial) { return run_of(trial, {kFlipped}) != nullptr; }

}  // namespace rankcheck::properties::script
