// Internal. What a backend is held to.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

std::vector<harness::PropertyInfo> backend_properties();
std::vector<harness::Outcome> judge_backend(const harness::Trial& trial);

}  // namespace rankcheck::properties
