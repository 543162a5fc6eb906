// Internal. A value that a test's body has shown to an assertion.
//
// A driver sends it as an object whose "is" names its sort. A tensor or a number has the keys of an
// array, a container has "parts" and a dict their "keys" too, and the rest have a "text". A tensor
// has one if it was sent in another dtype than its own.
#pragma once

#include <rankcheck/harness/data/arrays.h>

namespace rankcheck::properties {

struct Shown {
  enum Sort { kTensor, kNumber, kText, kList, kTuple, kDict, kOther } sort = kOther;
  harness::Array array;
  std::string text;
  harness::Names keys;
  std::vector<Shown> parts;
  // The furthest that nudged inputs have moved it. Infinite if they gave it another form.
  double moved = 0;

  static Shown read(const harness::Json& data);

  bool is_numeric() const { return sort <= kNumber; }
  bool is_sequence() const { return sort == kList || sort == kTuple; }
  bool has_rows() const { return sort == kTensor && array.dim() > 0; }
  std::string dtype() const { return text.empty() ? name_of(array.dtype()) : text; }

  // The position of the part that stands where `other` has its part at `index`, if there is one.
  std::optional<size_t> counterpart(const Shown& other, size_t index) const;
  // "['loss']" or "[2]".
  std::string step_to(size_t index) const;
  // "a float32[2, 3]", "a list of 2".
  std::string describe() const;
  // Where it holds something that cannot be compared, and what; empty if it does not.
  std::string other_in(const std::string& path) const;
  // Where it has a tensor, a number or a list of numbers that is all NaN; none if it has not.
  std::optional<std::string> nan_in() const;
  // The length of its longest vector of floats, without what is not finite.
  double longest() const;
};

}  // namespace rankcheck::properties
