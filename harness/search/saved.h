// Internal. The counterexamples that earlier checks have saved.
#pragma once

#include <rankcheck/harness/search/check.h>

namespace rankcheck::harness {

// A fixture does not say whose it is, so these are all of the kind's in `options.fixtures`,
// smallest first. Throws UsageError for a file that is no fixture.
std::vector<Json> saved_cases(const Kind& kind, const CheckOptions& options);

}  // namespace rankcheck::harness
