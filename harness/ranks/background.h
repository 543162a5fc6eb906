// Internal. Runs the jobs of several pools at once, on threads of this process.
#pragma once

#include <rankcheck/harness/ranks/pool.h>

#include <atomic>
#include <future>

namespace rankcheck::harness {

// One pool's jobs in their order, each with the place for its run.
struct Queue {
  Pool* pool;
  std::vector<const Job*> jobs;
  std::vector<std::optional<Run>*> runs;
};

// A queue ends early if its pool becomes unusable, and all do once a rank hangs or crashes.
class Background {
 public:
  // `options.at_once` queues run at a time.
  Background(std::vector<Queue> queues, RunOptions options);

  // Throws what a pool threw.
  void wait();

 private:
  void work();

  std::vector<Queue> queues_;
  RunOptions options_;
  std::atomic<size_t> next_ = 0;
  std::atomic<bool> is_called_off_ = false;
  std::vector<std::future<void>> threads_;  // last, so that they end before the rest is gone
};

}  // namespace rankcheck::harness
