// Internal. Finds the conventions that a subject follows.
#pragma once

#include <rankcheck/harness/search/case_runner.h>

namespace rankcheck::harness {

// Gives each undeclared convention the first inferable value under which its deciding properties
// hold on the kind's probes. Where none fits it keeps its default, and the search reports why.
// Then lets the kind study the subject.
void infer_contract(CaseRunner& runner, Mode mode);

}  // namespace rankcheck::harness
