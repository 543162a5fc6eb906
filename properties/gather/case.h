// Internal. A case of the kind `gather`, and the job that it becomes.
#pragma once

#include <rankcheck/properties/shared/tensors/setting.h>

namespace rankcheck::properties {

struct GatherCall {
  harness::Ints rows;   // for each member
  harness::Ints shape;  // the other dimensions
  std::string dtype = "float32";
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
  std::vector<GatherCall> calls;
  bool scalar = false;      // the inputs have no dimensions, and count as one row each
  bool initialized = true;  // there is a process group

  static GatherCase read(const harness::Json& data);
  harness::Json write() const;

  std::string outside(const harness::Scope& scope) const;
  // The same case, with all its values given.
  GatherCase with_values(const harness::Contract& contract) const;
  harness::Job job(const harness::Contract& contract) const;

  // The dimension that the call's tensors are joined along.
  int64_t dim(const GatherCall& call, const harness::Contract& contract) const;
};

}  // namespace rankcheck::properties
