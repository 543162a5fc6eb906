// Internal. What a sharded sampler is held to.
#pragma once

#include <rankcheck/properties/sampler/case.h>

namespace rankcheck::properties::sampler {

std::vector<harness::PropertyInfo> list_properties();
std::vector<Outcome> judge(const harness::Trial& trial);

// How many samples the case's own epoch pads or loses.
Names count_remainder(const harness::Trial& trial);

}  // namespace rankcheck::properties::sampler
