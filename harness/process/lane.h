// Internal. Where and how the kernel runs a thread.
//
// Ranks and their hub mostly wait for each other. On the same few cores, and without cutting in on
// each other, they wake each other more cheaply and find more in the caches.
#pragma once

#include <sched.h>

#include <cstddef>

namespace rankcheck::harness {

class Lane {
 public:
  // That of this thread.
  Lane();

  // One of `count` even shares of this one. If the cores do not go round, it has them all.
  Lane share(size_t index, size_t count) const;
  // Moves the main thread of a process here, or with 0 this thread. A refusal costs only time.
  void admit(pid_t pid) const;

  const cpu_set_t& cores() const { return cores_; }

 private:
  cpu_set_t cores_{};
  int policy_;
};

}  // namespace rankcheck::harness
