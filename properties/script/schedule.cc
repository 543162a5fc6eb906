// A rate may follow the loss, which differs by chance after most restarts. So a rate that is not
// the due one is a fault only if something shows that chance is not why.
#include <fmt/format.h>
#include <rankcheck/properties/script/schedule.h>

#include <cmath>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr double kSameRate = 1e-5;
constexpr double kNearRate = 1e-2;
// One for each of two optimizers that take turns.
constexpr int64_t kRoundsOfOneStep = 2;
constexpr const char* kMendSchedule =
    "Save the scheduler's state_dict() or the step, and load it. Make the scheduler before the "
    "optimizer's state is loaded, since making one sets the rate.";

// A skipped step has no rates, and so agrees with any.
bool agree(const Round& a, const Round& b, double tolerance = kSameRate, double factor = 1) {
  const std::vector<double> ours = a.rates();
  const std::vector<double> theirs = b.rates();
  return ours.empty() || theirs.empty() ||
         std::ranges::equal(ours, theirs, [&](double x, double y) {
           return std::abs(x - factor * y) <= tolerance * std::max(x, factor * y);
         });
}

struct Shape {
  int64_t changes = 0;
  int64_t turns = 0;
  int64_t shortest_hold = INT64_MAX;
  int64_t steps = 0;

  explicit Shape(const std::vector<const Round*>& rounds) {
    std::optional<double> last;
    double slope = 0;
    int64_t hold = 0;
    for (const Round* round : rounds) {
      ++hold;
      const std::vector<double> rates = round->rates();
      if (rates.empty()) continue;
      ++steps;
      const double change = rates[0] - std::exchange(last, rates[0]).value_or(rates[0]);
      if (change == 0) continue;
      ++changes;
      turns += std::exchange(slope, change) * change < 0 ? 1 : 0;
      shortest_hold = std::min(shortest_hold, std::exchange(hold, 0));
    }
  }
  // As no rate that follows a loss does.
  bool glides() const { return 2 * changes > steps && 4 * turns < steps; }
  bool jitters() const { return 4 * turns >= steps; }
};

// Whether the restart has, from its round `first` on, the rates of one that had begun at `offset`.
bool follows(const Sequel& sequel, int64_t offset, int64_t first, double tolerance = kSameRate,
             double factor = 1) {
  const int64_t end = std::min(std::ssize(sequel.resumed), std::ssize(sequel.unbroken) - offset);
  for (int64_t round = first; round < end; ++round) {
    if (offset + round >= 0 &&
        !agree(sequel.got(round), *sequel.unbroken[offset + round], tolerance, factor))
      return false;
  }
  return first < end && offset + end > 0;
}

bool has_counter_from_start(const Sequel& sequel) {
  const auto& got = sequel.got(0).surroundings;
  const auto& first = sequel.unbroken[0]->surroundings;
  const auto& due = sequel.due(0).surroundings;
  return got && first && due && got->counters == first->counters && got->counters != due->counters;
}

std::string rates_in_words(const Sequel& sequel, int64_t round) {
  const std::vector<double> got = sequel.got(round).rates();
  const std::vector<double> due = sequel.due(round).rates();
  const auto [ours, theirs] = std::ranges::mismatch(got, due);
  return fmt::format("At step {} the rate is {:.4g}, where the unbroken run has {:.4g}.",
                     sequel.from + round + 1, ours != got.end() ? *ours : got.back(),
                     theirs != due.end() ? *theirs : due.back());
}

Lapse started_again(std::string detail) {
  return {Lapse::kSchedule, true, "the schedule of the learning rate starts again",
          std::move(detail), kMendSchedule};
}

std::optional<Lapse> explain(const Sequel& sequel, int64_t first, int64_t behind) {
  const Shape shape(sequel.unbroken);
  std::string detail = rates_in_words(sequel, first);
  const bool is_reset = has_counter_from_start(sequel);
  const bool rises = first > 0 && !sequel.got(first - 1).rates().empty() &&
                     sequel.got(first).rates() > sequel.got(first - 1).rates();
  const bool is_same_run = first > 0 && sequel.got(first).sketch == sequel.due(first).sketch;
  if (!is_same_run && !is_reset && !shape.glides() && (shape.jitters() || (first > 0 && !rises)))
    return std::nullopt;
  if (behind != 0 && follows(sequel, sequel.from - behind, first)) return std::nullopt;
  const int64_t slack = shape.changes > 1 ? std::max(kRoundsOfOneStep, shape.shortest_hold) : 1;
  for (int64_t shift = 1; shift <= slack && shift < sequel.from; ++shift) {
    for (const int64_t lag : {shift, -shift}) {
      if (is_reset || !follows(sequel, sequel.from - lag, first)) continue;
      return Lapse{Lapse::kSchedule, false,
                   fmt::format("the learning rate is {} {} its schedule", counted(shift, "step"),
                               lag > 0 ? "behind" : "ahead of"),
                   detail, "Save after the scheduler's step, and count on from the next step."};
    }
  }
  if (is_reset || follows(sequel, 0, first)) return started_again(std::move(detail));
  if (follows(sequel, sequel.from, first, kNearRate)) return std::nullopt;
  return Lapse{Lapse::kSchedule, behind == 0, "the learning rate leaves its schedule",
               std::move(detail), kMendSchedule};
}

}  // namespace

Schedule schedule_in(const Sequel& sequel, int64_t behind) {
  Schedule schedule;
  for (int64_t round = 0; round < sequel.overlap(); ++round) {
    const Round& got = sequel.got(round);
    const Round& due = sequel.due(round);
    // A scheduler may wait for a step that is skipped in only one of the two.
    if (got.updates.empty() != due.updates.empty()) break;
    if (agree(got, due)) {
      schedule.goes_on |= !agree(got, *sequel.unbroken[round]);
      continue;
    }
    schedule.lapse = explain(sequel, round, behind);
    break;
  }
  return schedule;
}

std::optional<Lapse> schedule_from_start(const Sequel& sequel) {
  if (!has_counter_from_start(sequel) && !Shape(sequel.unbroken).glides()) return std::nullopt;
  for (int64_t round = 1; round < sequel.overlap(); ++round) {
    const std::vector<double> got = sequel.got(round).rates();
    const std::vector<double> first = sequel.unbroken[round]->rates();
    if (got.empty() || first.empty() || first[0] == 0 || sequel.due(round).rates().empty())
      continue;
    const double factor = got[0] / first[0];
    const bool is_anew = sequel.overlap() > round + 2 &&
                         follows(sequel, 0, round, kSameRate, factor) &&
                         !agree(sequel.got(round), sequel.due(round), kSameRate, factor) &&
                         !agree(sequel.got(round), sequel.due(round));
    return is_anew ? std::optional(started_again(rates_in_words(sequel, round))) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace rankcheck::properties::script
