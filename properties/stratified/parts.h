// Internal. The parts that kind.cc joins into a kind: what varies in its cases, and what a subject
// is held to.
#pragma once

#include <rankcheck/properties/stratified/case.h>

namespace rankcheck::properties::stratified {

// Notes what the space needs to know of labels that the user has pinned, which may be millions.
void measure_pinned_labels(Scope& scope);

harness::Space space(const Scope& scope);
std::string outside(const Case& c, const Scope& scope);
std::vector<Json> deciding_cases(const Scope& scope);

std::vector<harness::PropertyInfo> list_properties();
std::vector<Outcome> judge(const harness::Trial& trial);

// A table of the draws from each group in the case's own epoch.
Names tabulate_draws(const harness::Trial& trial);

}  // namespace rankcheck::properties::stratified
