// Internal. Settings that the user gives in the environment.
#pragma once

#include <cstdint>
#include <optional>

namespace rankcheck::harness {

// None if the variable is unset or empty. Throws UsageError unless it is a whole number from 1 up.
std::optional<int64_t> number_from_environment(const char* name);

}  // namespace rankcheck::harness
