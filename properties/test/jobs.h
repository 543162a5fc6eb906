// Internal. The jobs of a test's case: first one process with all the data, and then the ranks.
//
// A task has "runs" of the body, each with a "seed" and its "inputs". The answer has as many, each
// with its "calls" of the two assertions. If the task says that it "watches_draws", each also has a
// digest of its "draws". A run after the first may have "raised" instead.
#pragma once

#include <rankcheck/harness/model/observation.h>
#include <rankcheck/properties/test/case.h>

namespace rankcheck::properties {

std::vector<harness::Job> test_jobs(const TestCase& c, const TestTerms& terms);

// The control runs of the one process, which tell chance and rounding from a fault. Each
// name is the first of its sort.
enum ControlRun : size_t {
  kFirstRun = 0,
  kRepeated = 1,     // with the same seed
  kReseeded = 4,     // with others
  kNudged = 7,       // with every float moved by a rounding error
  kMoreRows = 15,    // with each row twice
  kControlRuns = 16  // their number
};

std::vector<harness::Job> jobs_with_controls(const TestCase& c, const TestTerms& terms,
                                             double epsilon);

}  // namespace rankcheck::properties
