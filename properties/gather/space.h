// Internal. What varies in the cases of a gather.
#pragma once

#include <rankcheck/properties/gather/case.h>

namespace rankcheck::properties {

harness::Space gather_space(const harness::Scope& scope);

// A plain case with this many ranks, and as many rows on each.
GatherCase plain_gather(const harness::Scope& scope, int64_t world);

}  // namespace rankcheck::properties
