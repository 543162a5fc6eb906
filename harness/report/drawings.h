// Internal. Counterexamples drawn in HTML. Each drawing is cut to a size that a person can read,
// and says what it leaves out.
#pragma once

#include <rankcheck/harness/model/report.h>

namespace rankcheck::harness {

// A lane for each rank, with its calls in order and how it ended.
std::string draw_timeline(const std::vector<RankStory>& ranks);

// Empty for evidence of a type that has no drawing.
std::string draw_evidence(const Json& evidence);

}  // namespace rankcheck::harness
