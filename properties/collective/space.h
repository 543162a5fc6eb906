// Internal. What varies in the cases of a collective.
#pragma once

#include <rankcheck/properties/collective/case.h>

namespace rankcheck::properties {

harness::Space collective_space(const Collective& collective, const harness::Scope& scope);

// A plain case with this many ranks, and these dimensions beside its length.
CollectiveCase plain_collective(const Collective& collective, const harness::Scope& scope,
                                int64_t world, const harness::Ints& shape = {});

}  // namespace rankcheck::properties
