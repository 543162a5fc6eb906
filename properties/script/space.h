// Internal. What varies between a script's runs.
#pragma once

#include <rankcheck/harness/model/space.h>

namespace rankcheck::properties {

harness::Space script_space(const harness::Scope& scope);

// 2 ranks, 3 ranks, and 4 ranks on 2 nodes, as far as the pins and the script allow.
std::vector<harness::Json> first_script_cases(const harness::Scope& scope, harness::Draw& draw);

}  // namespace rankcheck::properties
