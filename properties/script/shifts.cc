#include <fmt/format.h>
#include <rankcheck/properties/script/shifts.h>

#include <cmath>
#include <numeric>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr int64_t kMostMoved = 256;

Ints forwards_in(const Evaluation& evaluation, Move::Batches batches) {
  switch (batches) {
    case Move::kFirst:
      return {evaluation.first};
    case Move::kSecond:
      return {evaluation.first + 1};
    case Move::kLastButOne:
      return {evaluation.last - 1};
    case Move::kLast:
      return {evaluation.last};
    case Move::kAll:
      break;
  }
  Ints numbers(std::min(evaluation.forwards(), kMostMoved));
  std::iota(numbers.begin(), numbers.end(), evaluation.first);
  return numbers;
}

// After so many steps the weights are no longer the same, and neither is anything else.
int64_t steps_alike(const Run& a, const Run& b) {
  const Ints& ours = Courses::in(History::of(a))[0].weights;
  const Ints& theirs = Courses::in(History::of(b))[0].weights;
  const auto [at, other] = std::ranges::mismatch(ours, theirs);
  return at == ours.end() || other == theirs.end() ? INT64_MAX : at - ours.begin();
}

const std::map<Column, Figure>& figures_in(const Run& run) {
  return History::of(run).get<Evaluations>().figures;
}

}  // namespace

Probe Mover::probe_for(const Move& move) const {
  Probe probe{.purpose = fmt::format("what its metrics make of {}{}", move.what,
                                     move.is_frozen ? ", among equal ones" : ""),
              .is_aside = true};
  for (int64_t rank = 0; rank < trial_.c.world; ++rank) {
    Json forwards = Json::array();
    for (const Sharded& each : sharded_) {
      const auto own = each.ranks.find(rank);
      const Evaluation& chosen = move.side == Move::kOwn ? each.own() : each.other();
      if (move.side == Move::kNeither || own == each.ranks.end() ||
          own->second->first_batch() != chosen.first_batch() || (move.row && each.padding() == 0))
        continue;
      for (const int64_t number : forwards_in(*own->second, move.batches))
        forwards.push_back({number, own->second->start.layers});
    }
    if (!forwards.empty()) {
      probe.own.push_back({"move",
                           rank,
                           {{"forwards", forwards},
                            {"way", move.way},
                            {"row", move.row ? Json(*move.row) : Json()}}});
    }
    if (!move.is_frozen) continue;
    const std::string name = fmt::format("metrics {} of {}", rank, trial_.c.world);
    probe.own.push_back({"freeze",
                         rank,
                         {{"source", "loader"},
                          {"keep", name},
                          {"use", Json::array({name})},
                          {"copies", 1},
                          {"keeps_length", true}}});
  }
  return probe;
}

const Run& Mover::run_for(const Move& move) const {
  const Probe probe = probe_for(move);
  const Run* run = run_of(trial_, probe);
  if (run == nullptr) throw Wanted{probe};
  std::string trouble = how_it_broke(*run);
  if (trouble.empty() && move.side != Move::kNeither && run->fired.empty())
    trouble = "had no output that rankcheck could move";
  // Equal batches may well trip a script's own checks.
  if (!trouble.empty() && !move.is_frozen) {
    throw Unjudged{"a run with one batch's output moved " + trouble,
                   trouble == kLeftOut ? "raise that" : "it must run on when a metric is far off"};
  }
  return *run;
}

Shifts Mover::shifts(const Move& move) const {
  const Run& moved = run_for(move);
  const Run& base = move.is_frozen ? run_for({.what = "no change", .is_frozen = true}) : plain_;
  const int64_t alike = steps_alike(base, moved);
  Shifts found;
  for (const auto& [column, figure] : figures_in(base)) {
    if (column.steps > alike || History::of(plain_).get<Evaluations>().is_progress(column))
      continue;
    const auto now = figures_in(moved).find(column);
    if (now == figures_in(moved).end() ? figure.is_redrawn : now->second.text == figure.text)
      continue;
    const auto& again = figures_in(run_for({"no change"}));
    const auto plain = figures_in(plain_).find(column);
    if (plain != figures_in(plain_).end() && again.contains(column) &&
        again.at(column).text == plain->second.text)
      found[column] = now == figures_in(moved).end() ? NAN : now->second.value - figure.value;
  }
  if (alike != sharded_[0].own().steps || move.is_frozen) return found;
  if (steps_alike(plain_, run_for({"no change"})) == alike)
    throw Unjudged{"two runs of it differ by chance", "give it a fixed seed"};
  throw Unjudged{"it trains on the results of its forwards without gradients",
                 "have it evaluate something too"};
}

}  // namespace rankcheck::properties::script
