// Internal. A case of the kind `gather`, and the job that it becomes.
#pragma once

#include <rankcheck/properties/shared/tensors/setting.h>

namespace rankcheck::properties {

struct GatherTerms {
  explicit GatherTerms(const harness::Contract& contract);

  enum Rule { kLocal, kSum, kScaled, kNone, kUnchecked } gradient;
  enum Result { kConcat, kList, kStack } result;
  int64_t dim;
  bool has_identity;  // a lone rank gets its input itself
  CallTerms calls;
};

struct GatherCall {
  harness::Ints rows;   // for each member
  harness::Ints shape;  // the other dimensions
  Dtype dtype = Dtype::kFloat32;
  // Given values, for each member. Without them, the setting's recipe decides.
  Arrays inputs;
  Arrays upstream;  // in the shape of the joined result

  // Only after the first call, whose rows, shape and dtype they then share. `repeat` has the same
  // values too. `keep` has them only in what belongs to that member.
  bool repeat = false;
  std::optional<int64_t> keep;
};

struct GatherCase {
  Setting setting;
  std::vector<GatherCall> calls = {{{1, 1}}};
  bool scalar = false;      // the inputs have no dimensions, and count as one row each
  bool initialized = true;  // there is a process group

  static GatherCase read(const harness::Json& data);
  harness::Json write() const;
  std::string describe() const;

  std::string outside(const harness::Scope& scope) const;
  // The same case, with all its values given.
  GatherCase with_values(const GatherTerms& terms) const;
  harness::Job job(const GatherTerms& terms) const;

  // The dimension that the call's tensors are joined along.
  int64_t dim(const GatherCall& call, const GatherTerms& terms) const;
  Manner manner(size_t call, const GatherTerms& terms) const;

  // For shared/tensors/fields.h.
  void follow(const harness::Ints& kept, int64_t before);
  harness::Ints largest_input() const;
  int64_t dims() const { return std::ssize(calls[0].shape) + 1; }
  int64_t emptiest_member(harness::Draw& draw) const;
};

}  // namespace rankcheck::properties
