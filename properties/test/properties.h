// Internal. The two assertions of a test, judged on the calls that its ranks made of them.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

std::vector<harness::PropertyInfo> test_properties();
std::vector<harness::Outcome> judge_test(const harness::Trial& trial);

// If the ranks differ from the one process, the share by which a closer look nudges its inputs.
std::optional<double> nudge_for_closer_look(const harness::Trial& trial);

// Whether the one process raised, though the case needs it.
bool fails_alone(const harness::Trial& trial);

}  // namespace rankcheck::properties
