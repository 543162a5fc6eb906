// Internal. What varies in the cases of a test: the ranks, their rows, and a field for each input
// that is no tensor.
#pragma once

#include <rankcheck/harness/model/space.h>

namespace rankcheck::properties {

harness::Space test_space(const harness::Scope& scope);

// Puts each pin of an input under its field's name, and in the form that a case has. Throws
// UsageError.
void settle_test_pins(harness::Scope& scope);

}  // namespace rankcheck::properties
