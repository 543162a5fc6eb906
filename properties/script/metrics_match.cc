// Printed numbers cannot be compared with those of one process, since a line of progress rightly
// differs. So a probe moves the model's output for one batch, and we see which numbers move with
// it.
#include <fmt/format.h>
#include <rankcheck/properties/script/shifts.h>

#include <cmath>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

// Two different batches that move a number so unequally are a suspicion. Two copies of one batch
// should move it exactly alike.
constexpr double kSuspect = 2.5;
constexpr double kGross = 1.8;

Unjudged no_number() {
  return {"it reports no number from a whole evaluation",
          "have it print one, or write it to a text file"};
}

class Metrics {
 public:
  Metrics(const Trial& trial, const std::vector<Sharded>& sharded)
      : trial_(trial), sharded_(sharded), mover_(trial, sharded) {}

  Outcome judge() const {
    if (Learnt::in(trial_.scope).has_metrics) return judge_padding();
    const Shifts others = mover_.shifts({"another rank's first batch", Move::kOther, Move::kFirst});
    const auto is_its_own = [&](const auto& each) { return is_of_other(each.first); };
    if (!others.empty() && std::ranges::all_of(others, is_its_own)) return Outcome::holds();
    const Shifts own = mover_.shifts({"rank 0's last batch", Move::kOwn, Move::kLast});
    if (others.empty()) return judge_independence(own);
    const auto is_even = [&](const auto& each) {
      const auto found = own.find(each.first);
      return found != own.end() && unevenness(each.first, each.second, found->second) < kSuspect;
    };
    if (std::ranges::none_of(others, is_even)) {
      if (auto failure = judge_weights()) return *std::move(failure);
    }
    return judge_padding();
  }

 private:
  // Whether a rank reports it whose outputs are moved as "another rank's".
  bool is_of_other(const Column& column) const {
    const auto found = sharded_[0].ranks.find(column.rank);
    return found != sharded_[0].ranks.end() &&
           found->second->first_batch() == sharded_[0].other().first_batch();
  }

  const Figure& figure(const Column& column) const {
    return history_of(trial_).get<Evaluations>().figures.at(column);
  }

  // The least that the larger of two shifts can be of the smaller, for all their rounding.
  double unevenness(const Column& column, double a, double b) const {
    const double unit = figure(column).unit;
    const auto [small, large] = std::minmax({std::abs(a), std::abs(b)});
    return (large - unit) / (small + unit);
  }

  std::string quoted(const Column& column) const {
    return fmt::format("the {} in \"{}\"", figure(column).text, excerpt(*figure(column).line, 100));
  }

  Outcome failure(const std::string& text, const char* condition, const char* tag) const {
    return Outcome::broken(text + "\n" + trial_.scope.contract.hint(condition, "metrics", "own"),
                           tag);
  }

  // A count may stay as it was by chance, so the other ranks' outputs are moved in every way.
  Outcome judge_independence(const Shifts& last) const {
    for (int64_t way = 0; way < Mover::kWays; ++way) {
      const Move move{fmt::format("all of another rank's batches ({})", way + 1), Move::kOther,
                      Move::kAll, way};
      if (!mover_.shifts(move).empty()) return judge_padding();
      if (last.empty()) throw no_number();
    }
    const Shifts first = mover_.shifts({"rank 0's first batch", Move::kOwn, Move::kFirst});
    const auto both = std::ranges::find_if(first.rbegin(), first.rend(), [&](const auto& each) {
      return last.contains(each.first) && !std::isnan(each.second);
    });
    if (both == first.rend()) throw no_number();
    return failure(
        fmt::format("rank 0 reports a number from its own share of an evaluation, at {}\nIt is "
                    "{}, which moves "
                    "with its outputs. Nothing that any rank reports moves with the others'.\n"
                    "Usually mended by adding up the sum and the count over the ranks, with "
                    "all_reduce, before they are divided.",
                    sharded_[0].own().start.where, quoted(both->first)),
        "one rank's share is meant", "own");
  }

  Shifts among_equals(const char* what, Move::Batches batches) const {
    return mover_.shifts(
        {.what = what, .side = Move::kOther, .batches = batches, .is_frozen = true});
  }

  // Different batches move a number differently, so the suspicion is settled on copies of one.
  std::optional<Outcome> judge_weights() const {
    const auto can_be_frozen = [](const Sharded& each) {
      const Evaluation& own = each.other();
      return own.pass && own.pass->batches == own.forwards() && own.forwards() >= kLeastForwards;
    };
    if (!std::ranges::all_of(sharded_, can_be_frozen)) return std::nullopt;
    const Shifts early = among_equals("an early batch", Move::kFirst);
    const Shifts late = among_equals("a late batch", Move::kLastButOne);
    const auto late_shift = [&](const Column& column) {
      return late.contains(column) ? late.at(column) : 0;
    };
    std::optional<Column> worst;
    for (const auto& [column, shift] : early) {
      if (std::isnan(shift) || std::isnan(late_shift(column))) continue;
      // One that has not moved at all may have been lost in rounding, or else in a script that
      // drops repeated samples. Only the first leaves a number that is far too large.
      if (!late.contains(column) && !is_lost_in_rounding(column, shift)) continue;
      if (unevenness(column, shift, late_shift(column)) < kGross) return std::nullopt;
      worst = column;
    }
    if (!worst) return std::nullopt;
    const double ratio = std::abs(early.at(*worst) / late_shift(*worst));
    return failure(
        fmt::format(
            "the batches of the evaluation at {} count unequally\nIn {}, a rank's first "
            "batch counts {} as much as its last but one.\nUsually a running total is "
            "reduced after every batch, and so again and again. Reduce it once, at the end.",
            sharded_[0].own().start.where, quoted(*worst),
            std::isfinite(ratio) ? fmt::format("{:.3g} times", ratio) : "many times"),
        "that is meant", "unequal");
  }

  bool is_lost_in_rounding(const Column& column, double shift) const {
    const Shifts second = among_equals("a second batch", Move::kSecond);
    return second.contains(column) && unevenness(column, shift, second.at(column)) >= kGross;
  }

  // A sampler pads the last ranks' last batches.
  Outcome judge_padding() const {
    const auto padded = std::ranges::max_element(sharded_, {}, &Sharded::padding);
    if (padded->padding() == 0) return Outcome::holds();
    const Shifts moved = mover_.shifts({.what = "a sample that is padding",
                                        .side = Move::kOther,
                                        .batches = Move::kLast,
                                        .row = -1});
    // A script that drops repeated samples may keep the copy, and drop the original.
    const auto counted_in =
        std::ranges::find_if(moved.rbegin(), moved.rend(), [&](const auto& each) {
          return !is_of_other(each.first) && !std::isnan(each.second) &&
                 mover_.shifts({.what = "the first sample", .side = Move::kOwn, .row = 0})
                     .contains(each.first);
        });
    if (counted_in == moved.rend()) return Outcome::holds();
    const int64_t size = padded->own().pass->start.size.value_or(0);
    return {
        Outcome::kWarns,
        fmt::format("On {} the evaluation at {} is padded with {} of its {}, and {} counts those "
                    "twice.\nThat is {:.2g}% of what it adds up. Drop the padding after gathering, "
                    "or give the ranks shares of unequal length.",
                    counted(trial_.c.world, "rank"), padded->own().start.where, padded->padding(),
                    counted(size, "sample"), quoted(counted_in->first),
                    100.0 * static_cast<double>(padded->padding()) /
                        static_cast<double>(size + padded->padding()))};
  }

  const Trial& trial_;
  const std::vector<Sharded>& sharded_;
  Mover mover_;
};

Inquiry inquire_metrics(const Trial& trial) {
  if (!trial.scope.as<ScriptTerms>().needs_whole_metrics)
    throw Unjudged{"the contract has metrics=own", "take that out to check it"};
  const History& history = history_of(trial);
  const std::vector<Sharded> sharded = sharded_in(history);
  if (sharded.empty())
    throw Unjudged{"the ranks shared no evaluation without gradients among them",
                   "give it the arguments with which they do"};
  if (history.get<Evaluations>().figures.empty()) throw no_number();
  const Learnt& learnt = Learnt::in(trial.scope);
  const bool is_padded = std::ranges::any_of(sharded, &Sharded::padding);
  if (learnt.is_done_with_metrics || trial.c.world > learnt.miscounted_on ||
      (learnt.has_metrics && !is_padded))
    return {Outcome::skipped()};
  return {Metrics(trial, sharded).judge()};
}

// Its probes are spent on the first case, and on the first whose evaluation is padded.
void learn_of_metrics(const Trial& trial, const Outcome& outcome, Learnt& learnt) {
  if (outcome.state == Outcome::kBroken) learnt.miscounted_on = trial.c.world;
  if (outcome.state == Outcome::kBroken || trial.last(Role::kCase) == nullptr) return;
  const std::vector<Sharded> sharded = sharded_in(history_of(trial));
  const bool is_judged = outcome.state != Outcome::kSkipped;
  learnt.has_metrics |= is_judged;
  learnt.is_done_with_metrics |= is_judged ? std::ranges::any_of(sharded, &Sharded::padding)
                                           : !sharded.empty() && !outcome.reason.empty();
}

}  // namespace

ScriptProperty metrics_match() {
  ScriptProperty property = inquiring<catching<inquire_metrics>>(
      {"metrics-match",
       "A number that the script reports from a sharded evaluation counts each sample once."},
      [](History& history) {
        history.keep<Courses>();
        history.keep<Evaluations>();
      });
  property.learn = learn_of_metrics;
  return property;
}

}  // namespace rankcheck::properties::script
