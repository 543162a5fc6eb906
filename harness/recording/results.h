// Internal. What a subject did with a case, in the form that fixtures keep, and how two differ.
#pragma once

#include <rankcheck/harness/model/fixture.h>
#include <rankcheck/harness/search/case_runner.h>

namespace rankcheck::harness {

// Exactly one of these is set.
struct Behaviour {
  Json results;
  std::string refused;  // the type of the exception
  std::string failure;  // a crash, a hang, or calls that do not match
};

Behaviour behaviour_of(const CaseResult& result, const CaseRunner& runner);

// Checks a case's `expected`, and spells its tensors as with_data does. Throws UsageError.
void read_expected(const Kind& kind, SavedCase& saved);

// How `now` departs from the saved answer; empty if it does not. A golden case says only what it
// is about, but in a recording a result that has appeared is a change too.
std::string departure(const SavedCase& saved, const Behaviour& now, bool is_recording);

}  // namespace rankcheck::harness
