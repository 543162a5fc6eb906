// Internal. Our gathers, for subjects that are built on one.
#pragma once

#include <rankcheck/properties/tensor_function.h>

namespace rankcheck::native {

// `subject` is "impl" or "reference", and `rule` a value of the contract key "gradient".
RankFunction builtin_gather(const std::string& subject, const std::string& rule);

}  // namespace rankcheck::native
