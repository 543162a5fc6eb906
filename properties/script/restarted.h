// Internal. A restart from a whole save is an ordinary run, and so the properties of a plain run
// judge it too. They get a trial in which that restart is the case, and their probes start as it
// did.
#pragma once

#include <rankcheck/properties/script/parts.h>

namespace rankcheck::properties::script {

// Some of a trial's runs, as a trial of their own.
class Excerpt {
 public:
  // All but the probes of its restarts, and the runs with its event.
  explicit Excerpt(const harness::Trial& whole);
  // The restart at this place, and its probes.
  Excerpt(const harness::Trial& whole, size_t restart, const Learnt& learnt);

  harness::Trial trial() const { return {scope_, c_, jobs_, observation_}; }
  // With the place of its run in the whole trial.
  harness::Outcome in_whole(harness::Outcome outcome) const;

 private:
  void add(const harness::Trial& whole, size_t place);

  harness::Scope scope_;
  const harness::Case& c_;
  harness::Jobs jobs_;
  harness::Observation observation_;
  std::vector<size_t> places_;
};

struct AfterRestarts {
  harness::Jobs next;
  std::map<std::string, harness::Outcome> failures;  // by property
};

// For those of `properties` that judge restarts, and that hold in the case's own run.
AfterRestarts judge_restarts(const harness::Trial& whole,
                             const std::vector<ScriptProperty>& properties);

// Whether a restart has shown it.
bool is_after_restart(const harness::Outcome& outcome);

}  // namespace rankcheck::properties::script
