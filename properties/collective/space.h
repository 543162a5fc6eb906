// Internal. The cases that a search for faults in a collective tries, and how they shrink.
#pragma once

#include <rankcheck/properties/collective/case.h>

namespace rankcheck::properties {

std::vector<CollectiveCase> small_collectives(const Collective& collective,
                                              const harness::Scope& scope);
std::vector<CollectiveCase> collective_probes(const Collective& collective,
                                              const harness::Scope& scope);
CollectiveCase random_collective(const Collective& collective, harness::Draw& draw,
                                 const harness::Scope& scope);
std::vector<CollectiveCase> simpler_collectives(const Collective& collective,
                                                const CollectiveCase& c);

}  // namespace rankcheck::properties
