#include <rankcheck/harness/ranks/time_limits.h>

#include <fstream>

namespace rankcheck::harness {
namespace {

void write_last_step(const Pool& pool, int64_t step) {
  std::ofstream(pool.folder() / kLastStepFile) << step << '\n';
}

}  // namespace

TimeLimits::TimeLimits(Pool& pool, Run& run, const RunOptions& options)
    : pool_(pool), run_(run), options_(options), last_step_(options.steps_in_time) {
  if (last_step_) write_last_step(pool_, *last_step_);
}

void TimeLimits::note_wait(size_t rank, std::optional<double> patience) {
  if (!patience) return note_result(rank);
  waits_.try_emplace(rank, Clock::now(), *patience);
}

bool TimeLimits::must_end() {
  int64_t steps = 0;
  for (int rank = 0; rank < std::ssize(run_.ranks); ++rank)
    steps = std::max(steps, run_.watcher->steps(rank));
  // The time for which we keep a process waiting is not the script's.
  const bool is_starting = pool_.is_starting();
  run_.longest_pause = std::max(run_.longest_pause, since_a_step());
  if (std::exchange(steps_, steps) < steps || is_starting) stepped_ = Clock::now();
  if (Clock::now() >= options_.cut_at && last_step_ == options_.steps_in_time &&
      steps + 1 < last_step_.value_or(INT64_MAX)) {
    write_last_step(pool_, last_step_.emplace(steps + 1));
  }
  for (auto& [rank, wait] : waits_) {
    if (is_starting) wait.since = Clock::now();
    if (run_.ranks[rank].ending != Ending::kWaiting || run_.culprit || run_.mismatch ||
        run_.was_cut || seconds_since(wait.since) <= wait.patience)
      continue;
    run_.expired = {static_cast<int>(rank), wait.patience};
    return true;
  }
  return false;
}

void TimeLimits::conclude() {
  const auto has_reached_it = [&] {
    for (int rank = 0; rank < std::ssize(run_.ranks); ++rank) {
      if (run_.watcher->steps(rank) >= last_step_) return true;
    }
    return false;
  };
  if (run_.was_cut && last_step_ && has_reached_it()) run_.steps_in_time = last_step_;
}

}  // namespace rankcheck::harness
