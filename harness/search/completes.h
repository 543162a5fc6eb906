// Internal. The property that every kind has.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::harness {

// The ways in which a run can fail to complete. A refusal that the job allows is no fault.
enum class Breakdown { kNone, kRaised, kCrashed, kMismatch, kTimeout, kRefused };

struct Completion {
  Breakdown breakdown = Breakdown::kNone;
  Outcome outcome = Outcome::holds();
};

// No rank raises, crashes or hangs, and the ranks' calls match. Blames the first rank to go wrong.
Completion completes(const Job& job, const Run& run);

// For a property that our own code could not see to.
Outcome blinded(const std::string& cause);

// "returned", "waits in all_gather(int64[1])", "raised ValueError".
std::string describe_ending(const RankRecord& rank);

// For a run with obstacles: what it was denied and how it then broke down, to follow its name.
std::string describe_obstacles(Job job, const Run& run);

}  // namespace rankcheck::harness
