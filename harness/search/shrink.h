// Internal. Bounded shrinking that keeps to one fault.
#pragma once

#include <rankcheck/harness/search/examiner.h>

namespace rankcheck::harness {

// The smallest case found that fails first with the same signature, on the same group.
Examined shrink(Examiner& examiner, Examined failing, const RunOptions& options);

}  // namespace rankcheck::harness
