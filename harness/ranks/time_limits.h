// Internal. The clocks of a launch other than its watchdog's: the check's budget, and the time-outs
// that the script has set for itself.
#pragma once

#include <rankcheck/harness/ranks/pool.h>

namespace rankcheck::harness {

// In a pool's folder. A rank reads it after each step, and ends if it has a number that is reached.
constexpr const char* kLastStepFile = "last-step";

class TimeLimits {
 public:
  TimeLimits(Pool& pool, Run& run, const RunOptions& options);

  // `patience` is the least time-out of the calls that it waits for.
  void note_wait(size_t rank, std::optional<double> patience);
  void note_result(size_t rank) { waits_.erase(rank); }

  // Asked about ten times a second. True if the run must end, as its `expired` then says.
  bool must_end();
  double since_a_step() const { return seconds_since(stepped_); }
  void conclude();

 private:
  struct Wait {
    Clock::time_point since;
    double patience;
  };

  Pool& pool_;
  Run& run_;
  const RunOptions& options_;
  std::optional<int64_t> last_step_;
  int64_t steps_ = 0;
  Clock::time_point stepped_ = Clock::now();
  std::map<size_t, Wait> waits_;
};

}  // namespace rankcheck::harness
