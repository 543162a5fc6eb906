// Internal. The cases that a search for faults in a gather tries, and how they shrink.
#pragma once

#include <rankcheck/properties/gather/case.h>

namespace rankcheck::properties {

std::vector<GatherCase> small_gathers(const harness::Scope& scope);
std::vector<GatherCase> gather_probes(const harness::Scope& scope);
GatherCase random_gather(harness::Draw& draw, const harness::Scope& scope);
std::vector<GatherCase> simpler_gathers(const GatherCase& c);

}  // namespace rankcheck::properties
