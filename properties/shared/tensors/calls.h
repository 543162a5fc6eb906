// Internal. For cases that have a list of `calls`: the first at the top, the others under "then".
#pragma once

#include <rankcheck/harness/data/json.h>

namespace rankcheck::properties {

constexpr size_t kMaxCalls = 8;

inline const harness::Json& later_calls(const harness::Fields& fields) {
  if (fields.list("then").size() >= kMaxCalls) {
    throw harness::UsageError("a case may make at most " + harness::counted(kMaxCalls, "call"));
  }
  return fields.list("then");
}

template <typename Case>
std::vector<harness::Json> written(const std::vector<Case>& cases) {
  std::vector<harness::Json> all;
  for (const Case& c : cases) all.push_back(c.write());
  return all;
}

template <typename Case>
std::vector<Case> with_a_call_less(const Case& c) {
  std::vector<Case> all;
  for (auto index = std::ssize(c.calls); c.calls.size() > 1 && index-- > 0;) {
    auto& calls = all.emplace_back(c).calls;
    calls.erase(calls.begin() + index);
  }
  return all;
}

// Given values fit only the sizes that they came with, so shrinking goes back to the recipe.
template <typename Case>
Case without_values(Case c) {
  for (auto& call : c.calls) call.inputs = call.upstream = {};
  return c;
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
