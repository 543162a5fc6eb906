// Internal. What a check found, as plain values. search/verdict.h says what they amount to.
#pragma once

#include <rankcheck/harness/model/contract.h>
#include <rankcheck/harness/model/observation.h>

namespace rankcheck::harness {

// The property that every kind has.
constexpr const char* kCompletes = "completes";
// What a warning fails as, under --strict.
constexpr const char* kStrict = "strict";

// How a property fared over a whole check.
enum class Status {
  kSkipped,  // No case applied, and its message says why.
  kHeld,
  kFailed,
  kKnown,        // It failed as the user said that it would.
  kConsequence,  // It broke, but only in cases that are reported under another property.
  kInDoubt,
};

struct RankStory {
  std::string ending;
  std::string where;
  std::vector<CallRecord> calls;
  std::optional<Trail> trail;
};

// One fault, at its smallest case.
struct Finding {
  Json counterexample;
  std::string summary;  // the case in words
  std::string listing;  // its inputs as source code; empty for most kinds
  std::vector<RankStory> ranks;
  Json evidence;
  std::string on_gloo;  // empty if it was not run there
  bool found_on_real_ranks = false;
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
  Status status = Status::kSkipped;
  int64_t cases = 0;  // that it applied to
  std::string message;
  std::optional<Finding> finding;
  std::string known;  // the user's reason for letting this failure stand

  bool needs_explaining() const {
    return status == Status::kFailed || status == Status::kKnown || status == Status::kInDoubt;
  }
};

struct Report {
  std::string kind;
  std::string subject;
  uint64_t seed = 0;
  Contract contract;
  bool replayed = false;
  // These two are as for its kind.
  bool completing_suffices = false;
  bool is_of_program = false;
  Json versions = Json::object();
  int64_t cases = 0;  // each counted once, in whichever modes it ran
  int64_t sim_cases = 0;
  int64_t real_cases = 0;  // on real ranks
  // If those were a launcher's: the "world", and the "hosts", "backend" and "device".
  Json launched;
  // If a GPU or NCCL was pretended: the "device", the "backend", and whether the subject "asked".
  Json pretended;
  double search_seconds = 0;  // without starting processes, and without shrinking
  // For a program: its runs, their CPU time, and the most steps of one that the budget has cut.
  int64_t runs = 0;
  double cpu_seconds = 0;
  std::optional<int64_t> steps_in_time;
  std::vector<PropertyReport> properties;
  // What the cases covered. docs/checking.md describes all three.
  Json tried = Json::object();
  Names untried;
  std::vector<std::pair<std::string, int64_t>> unreached;  // files and lines, in order
  Names branches;  // the few of those that a person is shown, for a program
  Json saw;        // as its kind's Conclusion has them
  std::string saw_in_words;
  std::string stopped;  // why the search ended early: "after 2 time-outs"
  Names notes;
  Names warnings;
  std::string name;   // the user's own for this check, if any
  std::string error;  // why the check could not be run at all

  // The check's own name, or else "KIND[SUBJECT]".
  std::string title() const { return name.empty() ? kind + "[" + subject + "]" : name; }
  int64_t count(Status status) const {
    return std::ranges::count(properties, status, &PropertyReport::status);
  }
  // Whether any case got past `completes`.
  bool judged_results() const {
    return std::ranges::any_of(properties, [&](const PropertyReport& property) {
      return (completing_suffices || property.name != kCompletes) && property.cases > 0;
    });
  }
};

}  // namespace rankcheck::harness
