// Internal. Text and drawings inside HTML. Each drawing is cut to a size that a person can read,
// and says what it leaves out.
#pragma once

#include <rankcheck/harness/model/report.h>
#include <string>
#include <string_view>

namespace rankcheck::harness {

// `text` as the content of an element or of a quoted attribute.
std::string escaped(std::string_view text);

// A lane for each rank, with its calls in order and how it ended.
std::string draw_timeline(const std::vector<RankStory>& ranks);

// Empty for evidence of a type that has no drawing.
std::string draw_evidence(const Json& evidence);

}  // namespace rankcheck::harness
