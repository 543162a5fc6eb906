// Internal. Checking one subject, from loading it to the report.
#pragma once

#include <rankcheck/harness/model/fixture.h>
#include <rankcheck/harness/model/kind.h>
#include <rankcheck/harness/model/report.h>
#include <rankcheck/harness/ranks/ranks.h>

namespace rankcheck::harness {

// Where cases run. With kBoth they run on sim, and real ranks confirm each fault and a spread of
// the passes.
enum class Modes { kSim, kReal, kBoth };

struct CheckOptions {
  Declarations contract;
  Json fixed = Json::object();
  Modes modes = Modes::kBoth;
  std::optional<int64_t> cases;  // none: the kind's default
  int64_t max_world = 8;
  Names argv;                    // the words after "--"
  Names one_process_with;        // further ones, for a run on one process
  Names resume_with;             // and for a restart
  std::optional<int64_t> steps;  // after which a run is ended
  std::optional<double> budget;  // the seconds for a program's whole check
  uint64_t seed = 0;
  double timeout = 10;
  bool fail_fast = false;  // ends the search at its first fault
  Names required;          // properties whose skip is inconclusive
  bool is_strict = false;  // every warning is a failure
  // Cases to run before any others, such as saved counterexamples. Those outside the contract are
  // left out.
  std::vector<Json> first;
  // Where counterexamples are saved; empty: nowhere.
  std::filesystem::path fixtures;
  Dialect dialect = Dialect::kFlags;
  // Told what is going on, often.
  std::function<void(const std::string&)> progress;
  // Told of each fault in brief, before it is shrunk, if the subject is a program.
  std::function<void(const std::string&)> on_found;
};

// The message of an error that ends a check, and what the runs have really changed until then.
std::string with_side_effects(std::string message, Ranks& ranks);

// From the words of --group: "sim", "gloo" or "both". Throws UsageError.
Modes modes_named(const std::string& group);

// From the words of --fix, whose values are JSON, or else strings.
Json fixed_fields(const std::map<std::string, std::string>& words);

// Short enough to be typed again.
uint64_t fresh_seed();

// Throws UsageError for a number of cases, a time-out or a memory limit that makes no sense.
void require_valid(const CheckOptions& options);

// Makes `options` replay a saved case under its own contract, except where they declare otherwise.
CheckOptions replaying(const Kind& kind, const SavedCase& saved, CheckOptions options);

// These throw UsageError for bad options, and for a subject that cannot be loaded or bound. After
// an interrupt they report what was found until then.
Report check(const Kind& kind, Ranks& ranks, const CheckOptions& options);

// A search for each of `count` seeds from `options.seed` up, with the subject loaded once.
std::vector<Report> check_seeds(const Kind& kind, Ranks& ranks, const CheckOptions& options,
                                int64_t count);

// Runs only `options.first`, as they are: nothing is generated or shrunk.
Report replay(const Kind& kind, Ranks& ranks, const CheckOptions& options);

// The counterexamples that earlier checks have saved.
// A fixture does not say whose it is, so these are all of the kind's in `options.fixtures`,
// smallest first. Throws UsageError for a file that is no fixture.
std::vector<Json> saved_cases(const Kind& kind, const CheckOptions& options);

}  // namespace rankcheck::harness
