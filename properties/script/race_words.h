// Internal. How a report tells of a race on a file.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/properties/script/races.h>

namespace rankcheck::properties::script {

// A line for each of the two uses.
std::string unordered(const Access& a, const Access& b);
// The same for a report that draws.
Json lanes_of(const Access& a, const Access& b, int64_t world);
std::string waiver_for(const Access& access, const harness::Scope& scope);

// For two ranks that write one file in place: other bytes, and the same.
harness::Outcome clashed(const Race& race, const ScriptCase& c, const harness::Scope& scope);
harness::Outcome echoed(const Race& race);

}  // namespace rankcheck::properties::script
