// Internal. A case of the sharded sampler, and the jobs that it becomes.
#pragma once

#include <rankcheck/properties/shared/samplers/plan.h>

namespace rankcheck::properties::sampler {

struct Terms {
  explicit Terms(const harness::Contract& contract);

  enum Remainder { kPad, kDrop, kExact, kReplacement } remainder;
  std::optional<std::string> order;  // as reference/shuffles.h names it
  bool may_refuse;
  LoopTerms loop;
};

struct Case {
  int64_t size = 1;
  bool shuffle = true;
  bool drop_last = false;
  std::optional<int64_t> batch_size;
  Plan plan;

  static Case read(const Json& data);
  Json write() const;
  std::string describe() const;
  std::vector<Job> jobs(const Scope& scope) const;

  // What all ranks take in one step. The remainder to pad or drop is less than this.
  int64_t step() const { return plan.world * batch_size.value_or(1); }
};

}  // namespace rankcheck::properties::sampler
