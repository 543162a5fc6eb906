// Internal. Tells a process that computes from one that only sleeps, waits or polls now and then.
#pragma once

#include <rankcheck/harness/process/peer.h>

#include <map>

namespace rankcheck::harness {

// The processes that this one has started, and theirs.
std::vector<pid_t> descendants(pid_t pid);

class Activity {
 public:
  explicit Activity(pid_t pid) : pid_(pid) {}

  // Whether the process, or one that it started, has been at work since this was last asked. On a
  // busy machine, waiting for a core counts as work.
  bool is_working();

 private:
  struct Times {
    int64_t running = 0;  // nanoseconds
    int64_t runnable = 0;
  };

  pid_t pid_;
  Clock::time_point asked_ = Clock::now();
  std::map<std::string, Times> threads_;
  int64_t ticks_of_children_ = 0;
};

}  // namespace rankcheck::harness
