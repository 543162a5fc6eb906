// Internal. Judges the weights that were never seen to be replicas: should they have been?
//
// Shards differ between ranks, and so do copies that nothing keeps equal. A probe tells them apart.
// It turns one rank's gradients round, and shows which weights on other ranks then change.
#pragma once

#include <rankcheck/properties/script/probes.h>

namespace rankcheck::properties::script {

// It holds if it finds no fault. Two ranks must have trained.
Inquiry inquire_combining(const harness::Trial& trial);

// Whether the trial has had that probe.
bool has_probed_combining(const harness::Trial& trial);

}  // namespace rankcheck::properties::script
