// Internal. The parts that kind.cc joins into a kind: what varies in its cases, and what a subject
// is held to.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/properties/loss/case.h>

namespace rankcheck::properties {

harness::Space loss_space(const harness::Scope& scope);

// The study of a loss, on one process.
harness::Jobs probes_of_loss(const harness::Trial& study);
// Adds to the subject's description the parameters that are "idle", and infers the label that
// it ignores. Throws UsageError for a loss that returns its scalar inside something else.
void learn_of_loss(const harness::Trial& study, harness::Scope& scope);

std::vector<harness::PropertyInfo> loss_properties();
std::vector<harness::Outcome> judge_loss(const harness::Trial& trial);

}  // namespace rankcheck::properties
