// Internal. The fields that say how a loader's samples lie in shards.
#pragma once

#include <rankcheck/properties/loader/case.h>

namespace rankcheck::properties::loader {

void add_shards(harness::SpaceOf<Case>& space, const Scope& scope);

// Fits the shards to the case's size and readers again, within the contract.
void fit_shards(Case& c, const Scope& scope);

// Cases with one shard fewer, or one that is shorter.
std::vector<Case> with_smaller_shards(const Case& c);

}  // namespace rankcheck::properties::loader
