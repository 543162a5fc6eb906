// Internal. Bounded shrinking that keeps to one fault.
#pragma once

#include <rankcheck/harness/search/case_runner.h>

namespace rankcheck::harness {

// The smallest case found that fails first with the same signature, in the same mode.
CaseResult shrink(CaseRunner& runner, CaseResult failing, const RunOptions& options);

}  // namespace rankcheck::harness
