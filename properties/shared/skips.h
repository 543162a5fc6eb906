// Internal. The reasons for a skip that several properties give, each with its remedy. Properties
// with the same words share a line of the report.
//
// The report has the reason from the first case. So a property tests what holds for the whole
// check, such as the contract, before what holds for one case.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

constexpr const char* kOnlyOneRank = "every case had one rank; allow more to check it";
constexpr const char* kNoBackward =
    "no case had a backward pass to judge; run more cases, and pin no mode or dtype";
constexpr const char* kNoRepeatedCall =
    "no case repeated a call; run more cases, or pin calls=repeat";

// `outcome`, with this reason if it is a skip that has none.
inline harness::Outcome with_reason(harness::Outcome outcome, const char* reason) {
  if (outcome.state == harness::Outcome::kSkipped && outcome.reason.empty())
    outcome.reason = reason;
  return outcome;
}

}  // namespace rankcheck::properties
