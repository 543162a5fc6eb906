// Internal. What varies in the cases of a sharded sampler.
#pragma once

#include <rankcheck/properties/sampler/case.h>

namespace rankcheck::properties::sampler {

harness::Space space(const Scope& scope);
std::vector<Json> probes(const Scope& scope);

}  // namespace rankcheck::properties::sampler
