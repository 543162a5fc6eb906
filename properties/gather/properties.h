// Internal. What a gather is held to.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

std::vector<harness::PropertyInfo> gather_properties();
std::vector<harness::Outcome> judge_gather(const harness::Trial& trial);

}  // namespace rankcheck::properties
