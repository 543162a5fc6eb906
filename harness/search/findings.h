// Internal. The last step of a search: from its counts and faults to what the report says of each
// property.
#pragma once

#include <rankcheck/harness/search/counts.h>
#include <rankcheck/harness/search/triage.h>

namespace rankcheck::harness {

// Each counterexample is saved in `fixtures`, unless that is empty.
void write_properties(const Counts& counts, const std::vector<Fault>& faults,
                      const CaseRunner& runner, const std::filesystem::path& fixtures,
                      Report& report);

}  // namespace rankcheck::harness
