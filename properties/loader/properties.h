// Internal. What a loader is held to: a sampler's properties, some by other rules, and one more.
#pragma once

#include <rankcheck/properties/loader/facts.h>

namespace rankcheck::properties::loader {

std::vector<harness::PropertyInfo> list_properties();
std::vector<Outcome> judge(const Facts& facts);

// In resumes.cc and noise.cc.
Outcome resumes(const Facts& facts);
Outcome fresh_randomness(const Facts& facts);

// What each rank gets in the case's own epoch, and what is padded or lost.
Names account_for_epoch(const Facts& facts);

}  // namespace rankcheck::properties::loader
