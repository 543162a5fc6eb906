// Internal. Recordings of what a subject does, and fixtures that it is held to.
#pragma once

#include <rankcheck/harness/model/fixture.h>
#include <rankcheck/harness/search/check.h>

namespace rankcheck::harness {

// Saves what a subject does today, right or wrong.
struct Recording {
  Fixture fixture;
  // Why cases were left out, and how many for each reason.
  std::map<std::string, int64_t> left_out;
};

// Throws as check() does, and Interrupted: there is no such thing as half a recording.
Recording record(const Kind& kind, Ranks& ranks, const CheckOptions& options);

// Reads a folder of fixtures, and checks all of it before anything runs.
// The fixtures of this kind among the *.json files in `path`, which may also be one file. Throws a
// UsageError that names the file, the place and the cause; or if there are none.
std::vector<Fixture> read_fixtures(const std::filesystem::path& path, const Kind& kind,
                                   const Names& all_kinds);

// Holds a subject to fixtures.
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
