// Internal. Keeps threads that work for each other on the same cores.
#pragma once

#include <sched.h>

#include <cstddef>

namespace rankcheck::harness {

// The cores that this thread may use.
cpu_set_t own_cores();

// One of `count` even shares of `cores`. If there are too few to go round, it is all of them.
cpu_set_t share_of(const cpu_set_t& cores, size_t index, size_t count);

// For the main thread of a process, or with 0 for this thread. A refusal costs only time.
void keep_to(const cpu_set_t& cores, pid_t pid);

}  // namespace rankcheck::harness
