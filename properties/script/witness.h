// Internal. The property `files-ordered`: a race is a fault only once it has been seen to matter.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

harness::Outcome files_ordered(const harness::Trial& trial);

// For each race of a run with no rank held back, the case that holds its two uses back in turn.
std::vector<std::pair<std::string, harness::Json>> cases_that_hold(const harness::Trial& trial);

}  // namespace rankcheck::properties
