// Internal. Tells a process that computes from one that only sleeps, waits or polls now and then.
#pragma once

#include <rankcheck/harness/process/peer.h>

#include <map>
#include <set>

namespace rankcheck::harness {

// The processes that this one has started, and theirs; but for those `apart`, and theirs.
std::vector<pid_t> descendants(pid_t pid, const std::set<pid_t>& apart = {});

// With that of the children that it has waited for. Zero if there is no such process.
double cpu_seconds(pid_t pid);

class Activity {
 public:
  // `tracer` is a thread of ours that works for the process, or 0.
  explicit Activity(pid_t pid, pid_t tracer = 0) : pid_(pid), tracer_(tracer) {}

  // Whether the process, or one that it started, has been at work since this was last asked. On a
  // busy machine, waiting for a core counts as work.
  bool is_working(const std::set<pid_t>& apart = {});

 private:
  struct Times {
    int64_t running = 0;  // nanoseconds
    int64_t runnable = 0;
  };

  using Threads = std::map<std::string, Times>;

  Times time_since(const Threads& before, const std::string& thread);

  pid_t pid_;
  pid_t tracer_;
  Clock::time_point asked_ = Clock::now();
  Threads threads_;
  int64_t ticks_of_children_ = 0;
};

}  // namespace rankcheck::harness
