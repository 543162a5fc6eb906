// Internal. Fixtures: cases saved as files. A fixture is data, and never names code to run.
#pragma once

#include <rankcheck/harness/model/kind.h>

#include <filesystem>

namespace rankcheck::harness {

constexpr int kFixtureFormat = 1;
constexpr size_t kMaxFixtureBytes = size_t{64} << 20;

struct SavedCase {
  std::string id;
  std::string catches;
  Declarations contract;
  Json data;  // not yet read by its kind

  // Golden cases and recordings have `expected` or `refused`; counterexamples have neither.
  Json expected;        // for each rank, an object of results, or null
  Names by_value;       // the results in which -0 equals 0, and any NaN another
  std::string refused;  // why, or with which exception
};

struct Fixture {
  std::string kind;
  std::string origin;  // "counterexample", "golden" or "recording"
  Json versions = Json::object();
  std::vector<SavedCase> cases;
};

// Both throw a UsageError that names the place and the cause.
Fixture parse_fixture(std::string_view text);
Fixture read_fixture(const std::filesystem::path& path);

std::string format_fixture(const Fixture& fixture);

// A name that follows from the case's content.
std::string case_id(const std::string& prefix, const Json& contract, const Json& data);

// Writes the case into `folder`, under a name that follows from its content, and returns the path.
std::filesystem::path save_counterexample(const std::filesystem::path& folder, const Kind& kind,
                                          const Scope& scope, const Json& data,
                                          const std::string& property, const std::string& promise);

}  // namespace rankcheck::harness
