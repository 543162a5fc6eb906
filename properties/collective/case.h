// Internal. A case of one of the four collective kinds, and the job that it becomes.
#pragma once

#include <rankcheck/properties/shared/tensors/setting.h>

namespace rankcheck::properties {

struct Collective {
  // Throws UsageError for an unknown name.
  static Collective named(const std::string& name);

  enum { kAllGather, kAllReduce, kReduceScatter, kAllToAll } which = kAllReduce;

  const std::string& name() const;
  bool reduces() const { return which == kAllReduce || which == kReduceScatter; }
  // The world must divide the length.
  bool needs_chunks() const { return which >= kReduceScatter; }
  // Every rank gets the same result.
  bool is_shared() const { return !needs_chunks(); }
  int64_t result_length(int64_t length, int64_t world) const {
    return which == kAllGather ? length * world : which == kReduceScatter ? length / world : length;
  }
};

struct CollectiveTerms {
  CollectiveTerms(const Collective& collective, const harness::Contract& contract);

  enum Rule { kUnchecked, kAdjoint, kIdentity } gradient;
  std::string op;      // empty if nothing is reduced
  bool may_overwrite;  // its input
  bool has_dims;       // it takes more than one
  CallTerms calls;
};

struct CollectiveCall {
  int64_t length = 1;
  harness::Ints shape;  // the other dimensions
  Dtype dtype = Dtype::kFloat32;
  // Given values, for each member. Without them, the setting's recipe decides.
  Arrays inputs;
  Arrays upstream;
  bool repeat = false;  // the first call again

  harness::Ints shape_at(int64_t rows) const;
};

struct CollectiveCase {
  Collective collective;
  Setting setting;
  std::vector<CollectiveCall> calls;

  static CollectiveCase read(const Collective& collective, const harness::Json& data);
  harness::Json write() const;
  std::string describe() const;

  std::string outside(const harness::Scope& scope) const;
  // The same case, with all its values given.
  CollectiveCase with_values(const CollectiveTerms& terms) const;
  harness::Job job(const CollectiveTerms& terms) const;

  // Lengths are multiples of this.
  int64_t unit() const { return collective.needs_chunks() ? setting.members() : 1; }
  harness::Ints result_shape(size_t call) const;
  Manner manner(size_t call, const CollectiveTerms& terms) const;

  // For shared/tensors/fields.h.
  void follow(const harness::Ints& kept, int64_t before);
  harness::Ints largest_input() const { return calls[0].shape_at(calls[0].length); }
  int64_t dims() const { return std::ssize(calls[0].shape) + 1; }
  int64_t emptiest_member(harness::Draw& draw) const {
    return draw.uniform(0, setting.members() - 1);
  }
};

}  // namespace rankcheck::properties
