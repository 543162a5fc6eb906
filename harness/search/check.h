// Internal. Checking one subject, from loading it to the report.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/harness/model/report.h>
#include <rankcheck/harness/model/subject.h>

namespace rankcheck::harness {

class Cluster;

enum class Groups { kSim, kGloo, kBoth };

struct CheckOptions {
  Declarations contract;
  Json fixed = Json::object();
  Groups groups = Modes::kBoth;
  Cluster* cluster = nullptr;    // with kGloo: the real ranks are a launcher's
  std::optional<int64_t> cases;  // none: the kind's default
  int64_t max_world = 8;
  uint64_t seed = 0;
  double timeout = 10;
  bool fail_fast = false;  // ends the search at its first fault
  // Cases to run before any others, such as saved counterexamples. Those outside the contract are
  // left out.
  std::vector<Json> first;
  // Where counterexamples are saved; empty: nowhere.
  std::filesystem::path fixtures;
  // Told what is going on, often.
  std::function<void(const std::string&)> progress;
};

// Both throw UsageError for bad options, and for a subject that cannot be loaded or bound. After an
// interrupt they report what was found until then.
Report check(const Kind& kind, const Subject& subject, const CheckOptions& options);

// A search for each of `count` seeds from `options.seed` up, with the subject loaded once.
std::vector<Report> check_seeds(const Kind& kind, const Subject& subject,
                                const CheckOptions& options, int64_t count);

// Runs only `options.first`, as they are: nothing is generated or shrunk.
Report replay(const Kind& kind, const Subject& subject, const CheckOptions& options);

// `completes`, and then the kind's own.
std::vector<PropertyInfo> all_properties(const Kind& kind);

}  // namespace rankcheck::harness
