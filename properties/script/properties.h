// Internal. What a script promises.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

std::vector<harness::PropertyInfo> script_properties();
std::vector<harness::Outcome> judge_script(const harness::Trial& trial);

// As Kind::reconsider.
void reconsider_script(const harness::Trial& trial, std::vector<harness::Outcome>& outcomes);

// What usually mends a script that broke `completes` in this way.
harness::Names script_hints(const harness::Trial& trial);

}  // namespace rankcheck::properties
