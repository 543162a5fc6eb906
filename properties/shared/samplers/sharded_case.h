// Internal. The contract and the case of a sharded sampler, which a loader extends.
#pragma once

#include <rankcheck/properties/shared/samplers/plan.h>

namespace rankcheck::properties::sampler {

std::vector<harness::ContractKey> sharded_keys();
// For Kind::settle.
void settle_sharded(Scope& scope);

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
  // With 1, there is no second job, and so nothing to hold `repeatable` against.
  int64_t runs = 2;

  // `own` with the names of the fields above.
  static Names with_fields(Names own);
  static Case read(const harness::Fields& fields);
  Json write() const;
  // `data` and `readers` are said after the samples and after the ranks.
  std::string describe(const std::string& data = "", const std::string& readers = "") const;
  // `task` holds what a loader adds.
  std::vector<Job> jobs(const Scope& scope, const Terms& terms, Json task = {}) const;

  // Most samplers list the whole dataset on every rank, which then takes seconds for each pass.
  bool is_huge() const { return size * plan.world > kMaxSize; }
  // What all ranks take in one step. The remainder to pad or drop is less than this.
  int64_t step() const { return plan.world * batch_size.value_or(1); }
};

// For Kind::hints.
Names sharded_hints(const harness::Trial& trial, const Case& c, const Terms& terms);

}  // namespace rankcheck::properties::sampler
