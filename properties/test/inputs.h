// Internal. The inputs that a test declares, as its driver describes them under "inputs".
#pragma once

#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/harness/model/scope.h>
#include <rankcheck/properties/shared/rows.h>

namespace rankcheck::properties {

struct TestInput {
  enum Sort { kRows, kTensors, kIntegers, kFloats, kBooleans, kSampled } sort;
  std::string name;
  // Of a number or an element. Both are values of the dtype.
  double low = 0;
  double high = 0;

  harness::Dtype dtype = harness::Dtype::kFloat64;
  harness::Json shape = harness::Json::array();  // numbers, and names of integer inputs
  std::optional<int64_t> split;
  Spread widest = Spread::kSomeEmpty;

  int64_t multiple = 1;  // zero stands for the world size
  // The values to sample from: as a case and --fix name them, and as source code.
  harness::Names choices;
  harness::Names codes;

  bool is_tensor() const { return sort <= kTensors; }
  // The number within the bounds that is nearest to this one.
  double nearest(double number) const { return std::clamp(number, low, high); }
  // Its name as a field. It differs if a case has a field of its own by that name.
  std::string field() const;
};

// The name of the input that a field or a pin stands for.
std::string input_named_by(std::string_view field);

struct TestTerms {
  // Throws UsageError, with the user's line, for a wrong declaration.
  explicit TestTerms(const harness::Scope& scope);

  const TestInput* find(std::string_view name) const;

  std::vector<TestInput> inputs;
  bool has_rows = false;
  Spread widest = Spread::kSomeEmpty;  // that all its rows allow
};

}  // namespace rankcheck::properties
