// Internal. What a stratified batch sampler is held to.
#pragma once

#include <rankcheck/properties/stratified/case.h>

namespace rankcheck::properties::stratified {

std::vector<harness::PropertyInfo> list_properties();
std::vector<Outcome> judge(const harness::Trial& trial);

// A table of the draws from each group in the case's own epoch.
Names tabulate_draws(const harness::Trial& trial);

}  // namespace rankcheck::properties::stratified
