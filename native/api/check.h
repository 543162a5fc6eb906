// What all checks of C++ code share. The checks themselves are in a header for each kind, such as
// <rankcheck/properties/gather.h>.
//
// Each rank is a fork of the calling process, so the subject may crash or hang without taking the
// test with it, and what it writes to captured variables is not seen by the caller.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace rankcheck {

// The command's flags. Values are written as on the command line.
struct Options {
  std::map<std::string, std::string> contract;  // {{"gradient", "sum"}}
  std::map<std::string, std::string> fix;       // {{"world", "64"}}
  std::string group = "both";                   // "sim", "gloo" or "both"
  std::optional<int64_t> cases;                 // none: the kind's default
  int64_t max_world = 8;
  std::optional<uint64_t> seed;  // none: a fresh one, which the report shows
  double timeout = 10;           // seconds, for one case
  std::string name = "subject";  // in the report
  // Where counterexamples are saved; empty: nowhere.
  std::string fixtures = ".rankcheck";
  // A saved counterexample to run in place of a search.
  std::string replay;
  // For rankcheck::given, whose runs otherwise keep their writes to themselves, and reach no
  // server.
  std::vector<std::string> writable;
  bool network = false;
  std::vector<std::string> require;  // properties whose skip is inconclusive
  bool strict = false;               // every warning is a failure
};

// Checks throw std::invalid_argument for wrong options.
struct Result {
  std::string verdict;  // "pass", "fail" or "inconclusive"
  std::string text;     // the report, as the command prints it
  std::string json;     // the report, as --json writes it

  bool passed() const { return verdict == "pass"; }
};

// Prints `result.text`.
std::ostream& operator<<(std::ostream& out, const Result& result);

}  // namespace rankcheck
