// Internal. Which values of a space's fields, and which pairs of them, some case has had.
#pragma once

#include <rankcheck/harness/model/space.h>

namespace rankcheck::harness {

class Pairs {
 public:
  // `values` are those to be covered, by field.
  Pairs(const Space& space, const std::vector<Ints>& values);

  // Given one value twice, whether it has been had at all.
  bool has(Value a, Value b) const { return has(position(a), position(b)); }
  // A case with such a value, as one rank is, says little of its other values. It counts only for
  // this one, and for the pairs with it.
  bool hides_others(Value value) const;

  // What a case would add: nothing unless it has all of `wanted`. A new value outweighs any pairs.
  int64_t gain(const std::any& typed, const std::vector<Value>& wanted) const;
  // The same for one more value beside those at the positions `chosen`.
  int64_t gain(Value value, const std::vector<size_t>& chosen) const;
  size_t position(Value value) const;  // the number of values if it is none of them
  void add(const std::any& typed);

 private:
  // The positions in `had_` of what a case covers.
  std::vector<size_t> cells_of(const std::any& typed) const;
  bool has(size_t a, size_t b) const { return std::max(a, b) == all_.size() || had_[cell(a, b)]; }
  size_t cell(size_t a, size_t b) const { return std::min(a, b) * all_.size() + std::max(a, b); }

  const Space& space_;
  Ints all_;  // field after field
  std::vector<size_t> starts_;
  std::vector<bool> had_;
};

}  // namespace rankcheck::harness
