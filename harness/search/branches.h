// Internal. Picks a few branches of a program out of all its lines that no case has run.
#pragma once

#include <rankcheck/harness/search/case_runner.h>

namespace rankcheck::harness {

// As "train.py:41 (if args.resume)". The subject's own come first, and then the longest. One that
// only raises or exits is left out.
Names unreached_branches(const CaseRunner& runner);

}  // namespace rankcheck::harness
