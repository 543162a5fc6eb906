// Internal. What varies in the cases of a loader.
#pragma once

#include <rankcheck/properties/loader/case.h>

namespace rankcheck::properties::loader {

// Unless they are pinned, no more workers than this are started at once.
constexpr int64_t kMaxReaders = 9;

harness::Space space(const Scope& scope);
std::vector<Json> probes(const Scope& scope);
// Set-ups that need several things at once, which the few cases with workers might never have.
std::vector<Json> first_cases(const Scope& scope, Draw& draw);

}  // namespace rankcheck::properties::loader
