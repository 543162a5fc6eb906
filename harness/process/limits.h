// Internal. The memory that ranks take and may take, and the limits that the user sets in the
// environment.
#pragma once

#include <sys/types.h>
#include <cstdint>
#include <optional>

namespace rankcheck::harness {

// Zero if there is no such process.
int64_t resident_bytes(pid_t pid);

// The most that it has had since it was forked.
int64_t peak_bytes(pid_t pid);

// What a fork does not share with its parent.
int64_t private_bytes(pid_t pid);

// How much the ranks of one group may grow by, together: 2 GiB and 256 MiB a rank. The `groups`
// that run at once get at most half of what the machine or its control group has.
// RANKCHECK_MEMORY_MIB overrides it, and a UsageError is thrown if that is no number.
int64_t memory_limit(int64_t world, int64_t groups = 1);

// The same for the ranks of a whole program, which may have nine tenths of what is free when this
// is called.
int64_t launch_memory_limit();

// None if the variable is unset or empty. Throws UsageError unless it is a whole number from 1 up.
std::optional<int64_t> number_from_environment(const char* name);

}  // namespace rankcheck::harness
