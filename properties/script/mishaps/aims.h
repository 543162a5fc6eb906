// Internal. Which events a search tries, and what it says of them at its end.
#pragma once

#include <rankcheck/properties/script/mishaps/mishap.h>

namespace rankcheck::properties::script {

// As Space::aimed_cases. With `more` they are on other ranks and steps too, and in pairs.
std::vector<Json> aimed_cases(const harness::Scope& scope, bool more);

void account_for_events(const harness::Scope& scope, harness::Conclusion& conclusion);

}  // namespace rankcheck::properties::script
