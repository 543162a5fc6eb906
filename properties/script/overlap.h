// Internal. The part of data-sharded that finds shares which overlap for want of one common seed.
#pragma once

#include <rankcheck/properties/script/probes.h>

namespace rankcheck::properties::script {

// None if there is no such fault.
std::optional<Inquiry> inquire_overlap(const harness::Trial& trial);

}  // namespace rankcheck::properties::script
