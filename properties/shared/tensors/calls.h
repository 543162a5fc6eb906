// Internal. For cases that have a list of `calls`: the first at the top, the others under "then".
#pragma once

#include <rankcheck/harness/data/arrays.h>

namespace rankcheck::properties {

constexpr size_t kMaxCalls = 8;

inline const harness::Json& later_calls(const harness::Fields& fields) {
  if (fields.list("then").size() >= kMaxCalls) {
    throw harness::UsageError("a case may make at most " + harness::counted(kMaxCalls, "call"));
  }
  return fields.list("then");
}

inline harness::Dtype read_dtype(const harness::Fields& fields) {
  return fields.choice_of<harness::Dtype>("dtype", harness::dtype_names());
}

// Larger cases are saved by their recipe alone.
template <typename Case>
bool is_small_enough_to_spell(const Case& full) {
  int64_t elements = 0;
  for (const auto& call : full.calls) {
    for (const auto& input : call.inputs) elements += input.numel() * std::ssize(call.inputs);
  }
  return elements <= 4096;
}

}  // namespace rankcheck::properties
