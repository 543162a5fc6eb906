// Internal. What a check found, and its plain renderings.
#pragma once

#include <rankcheck/harness/contract.h>
#include <rankcheck/harness/observation.h>

namespace rankcheck::harness {

enum class Verdict { kPass, kFail, kInconclusive, kSkipped };

struct RankStory {
  std::string ending;
  std::string where;
  std::vector<CallRecord> calls;
};

// One fault, at its smallest case.
struct Finding {
  Json counterexample;
  std::string summary;  // the case in words
  std::vector<RankStory> ranks;
  Json evidence;
  std::string on_gloo;  // empty if it was not run there
  bool flaky = false;
  int64_t found_after = 0;  // cases
  Names hints;
  std::map<std::string, std::string> also;  // other properties that it breaks, and how
  std::string fixture;
  std::string replay;  // the command
};

// A property with several faults has an entry for each.
struct PropertyReport {
  std::string name;
  Verdict verdict = Verdict::kSkipped;
  int64_t cases = 0;  // that it applied to
  std::string message;
  std::optional<Finding> finding;
  std::string known;  // the user's reason for letting this failure stand
};

struct Report {
  std::string kind;
  std::string subject;
  uint64_t seed = 0;
  Contract contract;
  bool replayed = false;
  Json versions = Json::object();
  Verdict verdict = Verdict::kInconclusive;
  int64_t cases = 0;  // each counted once, on whichever groups it ran
  int64_t sim_cases = 0;
  int64_t gloo_cases = 0;  // on real ranks
  // If those were a launcher's: the "world", and the "hosts", "backend" and "device".
  Json launched;
  double search_seconds = 0;  // without starting processes, and without shrinking
  std::vector<PropertyReport> properties;
  std::string stopped;  // why the search ended early: "after 2 time-outs"
  Names notes;
  Names warnings;
  std::string name;   // the user's own for this check, if any
  std::string error;  // why the check could not be run at all
};

const char* name_of(Verdict verdict);

// A failure outweighs doubt, and no checks at all are no pass.
Verdict overall(const std::vector<Report>& reports);

Json to_json(const std::vector<Report>& reports, uint64_t seed);

std::string render_text(const Report& report, bool colour);

// `text` with control characters other than newline, and invalid UTF-8, made visible. A subject's
// words go through this on their way to any report.
std::string printable(std::string_view text);

// `word` as a POSIX shell reads it back.
std::string shell_word(std::string_view word);

}  // namespace rankcheck::harness
