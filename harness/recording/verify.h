// Internal. Holds a subject to fixtures.
#pragma once

#include <rankcheck/harness/model/fixture.h>
#include <rankcheck/harness/search/check.h>

namespace rankcheck::harness {

struct Candidate {
  std::string name;
  std::function<std::unique_ptr<Ranks>(const Declarations& contract)> make;
  bool is_ours = false;  // so golden refusals bind it
  // It does whatever its contract says, so it is run under each golden case's own.
  bool follows_contract = false;
};

// The fixtures come from read_fixtures. The report has an entry in `properties` for each case,
// under its id, and its first notes count them.
Report verify(const Kind& kind, const Candidate& candidate, const std::vector<Fixture>& fixtures,
              const CheckOptions& options);

}  // namespace rankcheck::harness
