// Internal. What varies in the cases of a stratified sampler.
#pragma once

#include <rankcheck/properties/stratified/case.h>

namespace rankcheck::properties::stratified {

// Notes what the space needs to know of labels that the user has pinned, which may be millions.
void measure_pinned_labels(Scope& scope);

harness::Space space(const Scope& scope);
std::string outside(const Case& c, const Scope& scope);
std::vector<Json> probes(const Scope& scope);

}  // namespace rankcheck::properties::stratified
