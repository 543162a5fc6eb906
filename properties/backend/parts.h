// Internal. The parts that kind.cc joins into a kind: what varies in its cases, and what a subject
// is held to.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/properties/backend/case.h>

namespace rankcheck::properties {

harness::Space backend_space(const harness::Scope& scope);

std::vector<harness::PropertyInfo> backend_properties();
std::vector<harness::Outcome> judge_backend(const harness::Trial& trial);

}  // namespace rankcheck::properties
