// Internal. A case of one of the four collective kinds, and the job that it becomes.
#pragma once

#include <rankcheck/properties/shared/tensors/setting.h>

namespace rankcheck::properties {

struct Collective {
  std::string name;

  bool reduces() const { return name == "all_reduce" || name == "reduce_scatter"; }
  // The world must divide the length.
  bool needs_chunks() const { return name == "reduce_scatter" || name == "all_to_all"; }
  // Every rank gets the same result.
  bool is_shared() const { return !needs_chunks(); }
  int64_t result_length(int64_t length, int64_t world) const {
    return name == "all_gather"       ? length * world
           : name == "reduce_scatter" ? length / world
                                      : length;
  }
  // Empty if nothing is reduced.
  std::string op(const harness::Contract& contract) const {
    return reduces() ? contract["op"] : "";
  }
};

struct CollectiveCall {
  int64_t length = 1;
  std::string dtype = "float32";
  // Given values, for each member. Without them, the setting's recipe decides.
  Arrays inputs;
  Arrays upstream;
  bool repeat = false;  // the first call again
};

struct CollectiveCase {
  Setting setting;
  std::vector<CollectiveCall> calls;

  static CollectiveCase read(const Collective& collective, const harness::Json& data);
  harness::Json write() const;

  std::string outside(const Collective& collective, const harness::Scope& scope) const;
  // The same case, with all its values given.
  CollectiveCase with_values(const Collective& collective, const harness::Contract& contract) const;
  harness::Job job(const Collective& collective, const harness::Contract& contract) const;
};

}  // namespace rankcheck::properties
