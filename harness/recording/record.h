// Internal. Saves what a subject does today, right or wrong.
#pragma once

#include <rankcheck/harness/model/fixture.h>
#include <rankcheck/harness/search/check.h>

namespace rankcheck::harness {

struct Recording {
  Fixture fixture;
  // Why cases were left out, and how many for each reason.
  std::map<std::string, int64_t> left_out;
};

// Throws as check() does, and Interrupted: there is no such thing as half a recording.
Recording record(const Kind& kind, Ranks& ranks, const CheckOptions& options);

}  // namespace rankcheck::harness
