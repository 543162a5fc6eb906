// Internal. What a clean run shows of the events that could matter, and of where to aim them.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/properties/script/history.h>

namespace rankcheck::properties::script {

struct Habits {
  struct Loader : LoaderSeen {
    int64_t batches = 0;  // in its longest pass
    bool is_exhausted = false;
    bool trains = false;
  };
  struct Rank {
    Ints passes = {0};  // the backward passes before each of its first steps
    Digests batches;    // of the very first
    bool catches = false;
    Ints signals;
    std::vector<ClockRead> clocks;
    std::map<std::string, Loader> loaders;  // by site
    std::string not_finite;                 // the first weight to be so, and when
    Names detours;
    std::optional<BatchChosen> chosen;
    int64_t saves_since_detour = 0;
  };

  std::vector<Rank> ranks;

  explicit Habits(History& history);
};

struct Profile {
  ScriptCase c;
  std::vector<Habits::Rank> ranks;
  Ints steps;                  // by rank, with those that were skipped
  bool is_mixed = false;       // its ranks communicate within a forward pass
  bool has_stages = false;     // of a pipeline
  bool has_framework = false;  // a library makes its backward passes or its steps
  bool has_steady_replicas = false;
  bool is_finite = true;
  int64_t peak_bytes = 0;
  std::set<std::string> lines_run;  // the user's own, as "train.py:7"
  bool has_unreached_lines = false;
  std::string source;  // of the files that have those
  mutable std::map<std::string, bool> mentioned;

  // For a run that has completed.
  static Profile of(const harness::Run& run);

  // The ranks that train on the same batches as this one, itself included.
  Ints sharing(int64_t rank) const;
  bool has_several_batches() const { return std::ssize(sharing(0)) < c.world; }
  int64_t last_step() const { return std::ranges::min(steps); }
  // That of a step past the last is too many to be reached.
  int64_t passes_before(int64_t rank, int64_t step) const;
  int64_t step_with_pass(int64_t rank, int64_t pass) const;
  bool mentions(const char* pattern) const;
};

}  // namespace rankcheck::properties::script
