// Internal. The parts that kind.cc joins into the kind `script`.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/properties/script/history.h>

namespace rankcheck::properties::script {

constexpr const char* kFilesOrdered = "files-ordered";
constexpr const char* kResumes = "resumes";
constexpr const char* kSavesSafely = "saves-safely";

harness::Space script_space(const harness::Scope& scope);

// Zero unless a command starts a set number of ranks.
int64_t set_ranks(const harness::Scope& scope);
// False if that cannot be one process instead.
bool can_run_alone(const harness::Scope& scope);

// The script as torchrun would start it, with a History that has every property's fold.
harness::Job job_of(const ScriptCase& c, const harness::Scope& scope,
                    const std::string& purpose = "");

// Words for the end of a report. Either may be empty.
struct Remarks {
  std::string untried;  // a part of the case that a property could not judge
  std::string note;
};

struct Profile;
struct Strike;

// What a search has learnt from its cases so far.
struct Learnt {
  std::set<std::string> probed_races;
  bool has_shown_race = false;
  bool has_started = false;
  bool does_combine = false;                // as a probe has shown of the ranks' work
  std::map<int64_t, std::string> refusals;  // the script's own errors, by world
  std::string first_refusal;                // with all that we know of it
  bool has_matched = false;                 // one process
  std::set<bool> matched_layouts;  // for which that needs no more probes: whether on several nodes
  // A case on more ranks than a fault has needed would only show it again.
  int64_t mismatched_on = INT64_MAX;
  int64_t miscounted_on = INT64_MAX;
  bool has_metrics = false;  // that were judged
  bool is_done_with_metrics = false;
  int64_t misresumed_on = INT64_MAX;
  std::set<std::pair<int64_t, int64_t>> restarted;  // the ranks and nodes of those cases
  bool never_resumes = false;
  bool has_warned_of_restart = false;
  std::vector<std::shared_ptr<const Profile>> profiles;  // of the cases that have completed
  std::vector<std::shared_ptr<const Strike>> strikes;    // what has come of each event
  std::map<std::string, Remarks> remarks;                // the first of each property
  Json saw;

  static const Learnt& in(const harness::Scope& scope);
};

struct ScriptProperty {
  harness::PropertyInfo info;
  // Has a new History keep its fold.
  void (*follow)(History&);
  // It is asked once the case itself has run, or its own probes have shown a fault.
  harness::Outcome (*judge)(const harness::Trial&);
  // As Kind::next_jobs. It is asked before the case itself has run, too.
  harness::Jobs (*probes)(const harness::Trial&) = nullptr;
  Remarks (*remarks)(const harness::Trial&) = nullptr;
  // Keeps what later cases need to know of its outcome.
  void (*learn)(const harness::Trial&, const harness::Outcome&, Learnt&) = nullptr;
  bool judges_restarts = false;  // as restarted.h says
};

// Each is in the file of its name.
ScriptProperty devices();
ScriptProperty finite();
ScriptProperty replicas_agree();
ScriptProperty data_sharded();
ScriptProperty resumes();
ScriptProperty saves_safely();
ScriptProperty reshuffles();
ScriptProperty matches_one_process();
ScriptProperty metrics_match();
ScriptProperty files_ordered();

// That of the case itself, not of a probe.
inline const History& history_of(const harness::Trial& trial) {
  return History::of(*trial.last(harness::Role::kCase));
}

// From replicas_agree.cc.
struct Drift;
harness::Outcome drifted(const Drift& drift, const harness::Trial& trial);

// From devices.cc: whether a wrong GPU is why the run broke down.
bool broke_on_devices(const harness::Run& run);

// From files_ordered.cc: whether the probes so far leave no need to run the case itself; whether
// that run has races; and the names of all that the search has probed by now.
bool has_settled_race(const harness::Trial& trial);
bool has_races(const harness::Trial& trial);
std::set<std::string> probed_races(const harness::Trial& trial);

// From saw.cc: what the case's run has shown, unless `known` tells of more; and that in words.
Json what_it_saw(const harness::Trial& trial, const Json& known);
std::string saw_in_words(const Json& saw);

// The rest is from breakdowns.cc, which tells a fault from a script that cannot run here at all.

// After a run that was too large, one on two ranks tells how many would fit.
harness::Jobs probe_memory(const harness::Trial& trial);
// The check ends with this if the script does not fit; otherwise it is empty.
std::string lack_of_memory(const harness::Trial& trial);

// If every rank has raised alike, one process shows whether that takes several.
harness::Jobs probe_error(const harness::Trial& trial);
// What that has shown, as a sentence; empty if it has not run.
std::string error_on_one_process(const harness::Trial& trial);

// The script's own error, if every rank stopped with it before any collective.
std::string refusal_in(const harness::Run& run);
// With its traceback, and what one process does.
std::string refusal_in_full(const harness::Trial& trial);
// A warning for each world size that it has refused. Throws UsageError if it has refused them all.
Names account_for_refusals(const harness::Scope& scope);

// What usually mends calls that do not meet.
Names hints_at_mismatch(const harness::Run& run);

}  // namespace rankcheck::properties::script
