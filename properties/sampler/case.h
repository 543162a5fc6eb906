// Internal. A case of the sharded sampler, and how cases are made and shrunk.
#pragma once

#include <rankcheck/properties/shared/samplers/plan.h>

namespace rankcheck::properties::sampler {

struct Case {
  int64_t size = 1;
  bool shuffle = true;
  bool drop_last = false;
  std::optional<int64_t> batch_size;
  Plan plan;

  static Case read(const Json& data);
  Json write() const;
  std::string describe() const;

  // What all ranks take in one step. The remainder to pad or drop is less than this.
  int64_t step() const { return plan.world * batch_size.value_or(1); }
};

std::string outside(const Json& data, const Scope& scope);
std::vector<Json> small_cases(const Scope& scope);
Json random_case(Draw& draw, const Scope& scope);
std::vector<Json> shrinks(const Json& data);
std::vector<Json> probes(const Scope& scope);

}  // namespace rankcheck::properties::sampler
