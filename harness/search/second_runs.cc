#include <rankcheck/harness/search/second_runs.h>

#include <cmath>

namespace rankcheck::harness {

constexpr int64_t kSpread = 32;
constexpr int kPerSort = 4;
constexpr int64_t kLongSearch = 500;
constexpr int64_t kMaxWorldToRunAgain = 16;

SecondRuns::SecondRuns(const CaseRunner& runner, const CheckOptions& options, int64_t total)
    : runner_(runner), options_(options), total_(total) {}

bool SecondRuns::is_turn_of(int64_t done) const {
  if (runner_.kind().has_slow_runs) return done == 0;
  // Where there are few cases, each is a costly one, and few are run again.
  const int64_t spread =
      std::clamp<int64_t>(std::min(total_ / 4, std::lround(std::sqrt(total_))), 1, kSpread);
  return (done + 1) * spread / total_ > done * spread / total_;
}

void SecondRuns::consider(const CaseResult& result, bool has_turn, bool is_users_own) {
  const int64_t world = result.c.world;
  // A failing case hands its turn on real processes to the next that passes.
  is_due_ = is_due_ || has_turn;
  if (options_.modes != Modes::kBoth || result.mode != Mode::kSim || result.failure() ||
      result.outcomes[0].state != Outcome::kHolds || result.jobs[0].apart ||
      world > kMaxRealWorld) {
    return;
  }
  // Connecting dozens of real ranks would take longer than the whole search of a large set-up.
  const bool is_huge = world > kMaxWorldToRunAgain && result.jobs[0].patience > 1;
  // Each world size needs real processes of its own, so the spread keeps to a few, and a short
  // search to the small ones. Without a call, a third rank has nothing more to show of Gloo.
  const int64_t largest = std::min<int64_t>(options_.max_world, total_ < kLongSearch ? 4 : 8);
  const bool is_usual = is_users_own || world <= 2 ||
                        (std::ranges::any_of(result.observation, &Run::has_calls) &&
                         (world <= 4 || world == largest));
  // Of the costly cases, the first stands for all.
  bool wanted = runner_.space().is_costly(result.c.typed)
                    ? !std::exchange(has_costly_, true) && !is_huge
                    : is_usual && std::exchange(is_due_, false) && !is_huge;
  for (const Run& run : result.observation) {
    for (const std::string& sort : run.backend_decides)
      wanted = ++sorts_[sort] <= kPerSort || wanted;
  }
  if (wanted) chosen_.push_back(result.c);
}

std::vector<Case> SecondRuns::chosen() const {
  std::vector<Case> cases = chosen_;
  std::ranges::stable_sort(cases, {}, &Case::world);
  return cases;
}

}  // namespace rankcheck::harness
