// Internal. What a loss shows of itself on one process, before the search.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

// Adds to the subject's description the parameters that are "idle", and the label that it
// "ignores". Throws UsageError for a loss that returns its scalar inside something else.
void study_loss(harness::Scope& scope, const harness::RunJob& run);

}  // namespace rankcheck::properties
