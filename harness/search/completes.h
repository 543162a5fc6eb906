// Internal. The property that every kind has.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::harness {

// No rank raises, crashes or hangs, and the ranks' calls match. Blames the first rank to go wrong.
Outcome completes(const Job& job, const Run& run);

// "returned", "waits in all_gather(int64[1])", "raised ValueError".
std::string describe_ending(const RankRecord& rank);

}  // namespace rankcheck::harness
