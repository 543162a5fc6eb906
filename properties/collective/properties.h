// Internal. What a collective is held to.
#pragma once

#include <rankcheck/properties/collective/case.h>

namespace rankcheck::properties {

std::vector<harness::PropertyInfo> collective_properties();
std::vector<harness::Outcome> judge_collective(const harness::Trial& trial);

}  // namespace rankcheck::properties
