// Internal. Takes one case through the flow: jobs, runs, observation, outcomes.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/harness/ranks/ranks.h>
#include <rankcheck/harness/search/budget.h>
#include <rankcheck/harness/search/completes.h>

namespace rankcheck::harness {

// One property broken in one way.
struct Signature {
  size_t property = 0;
  std::string tag;

  auto operator<=>(const Signature&) const = default;
};

struct CaseResult {
  Case c;
  Mode mode = Mode::kSim;  // where it really ran
  Jobs jobs;
  Observation observation;
  std::vector<Outcome> outcomes;  // for each of the kind's properties
  std::string unmodelled;         // why it ran on Gloo, if sim was asked for

  std::optional<Case> asked;  // if `c` has become the case that makes a probe at once

  Breakdown breakdown = Breakdown::kNone;
  std::vector<std::optional<Run>> ahead;  // the runs of those jobs that were run before their turn

  // The first property that is broken.
  std::optional<Signature> failure() const;
  // The run that shows it: a probe if its outcome names one, and otherwise the last that is none.
  const Run& shown() const;
  bool timed_out() const { return breakdown == Breakdown::kTimeout; }
  bool crashed() const { return breakdown == Breakdown::kCrashed; }
  Trial trial(const Scope& scope) const { return {scope, c, jobs, observation}; }
};

// "values: rank 0 got wrong values", with the first line of an exception's message.
std::string in_brief(const CaseResult& failing, const Kind& kind);

class CaseRunner {
 public:
  // Loads the subject, and completes `scope` with its description.
  CaseRunner(const Kind& kind, Ranks& ranks, Scope scope, double timeout);

  CaseRunner(const CaseRunner&) = delete;
  CaseRunner& operator=(const CaseRunner&) = delete;

  // Must follow any change to the scope's contract or subject.
  void rescope();

  // Why the scope leaves this case out, whatever is pinned; empty if it does not.
  std::string outside(const Case& c) const;
  // The case with the pinned fields written over it, checked and complete; or none, and why not.
  std::optional<Case> admit(Json data, std::string* reason = nullptr) const;

  // A case with a call that sim does not model is run on Gloo instead.
  CaseResult run(const Case& c, Mode mode, const RunOptions& options);
  CaseResult run(const Case& c, Mode mode) { return run(c, mode, usual()); }

  // The two steps of run().
  CaseResult prepare(Case c, Mode mode) const;
  void finish(CaseResult& result, const RunOptions& options);
  // Runs the kind's study, and has the kind learn from it.
  void study(Mode mode);

  // From now on it judges only `property`, and `completes` if that held in this case. Returns the
  // result as it would then have been. The caller restores the scope's `unchecked`.
  CaseResult focus(CaseResult result, size_t property);

  // Gloo here accepts what sim refuses by this rule, so such calls count as unmodelled from now on.
  void distrust(const std::string& refusal) { distrusted_.insert(refusal); }

  // Every job gets these, as RunOptions describes them.
  std::function<void(const Job&, int64_t)> on_step;
  std::function<void()> on_reload;
  Budget* budget = nullptr;  // for a program

  RunOptions usual() const { return {.timeout = timeout_}; }
  Ranks& ranks() const { return ranks_; }
  const Kind& kind() const { return kind_; }
  const Space& space() const { return space_; }
  // The subject's lines that have become known, by file and number, and whether each has run.
  const std::map<std::pair<std::string, int64_t>, bool>& lines() const { return lines_; }
  Scope& scope() { return scope_; }
  const Scope& scope() const { return scope_; }

 private:
  Case with_pins(Json data) const;
  void note_lines(const Run& run);
  bool observe(CaseResult& result, const RunOptions& options);
  bool run_next_job(CaseResult& result, RunOptions options);
  Run run_if_in_time(const Job& job, Mode mode, const RunOptions& options);
  void judge(CaseResult& result);
  void leave_out_unchecked(CaseResult& result) const;

  const Kind& kind_;
  Scope scope_;
  Space space_;
  std::map<std::pair<std::string, int64_t>, bool> lines_;
  double timeout_;
  Ranks& ranks_;
  std::set<std::string> distrusted_;
};

// Gives each undeclared convention the first inferable value under which its deciding properties
// hold on the kind's deciding cases. Where none fits it keeps its default, and the search reports
// why. Then lets the kind study the subject.
void infer_contract(CaseRunner& runner, Mode mode);

// The smallest case found that fails first with the same signature, in the same mode.
CaseResult shrink(CaseRunner& runner, CaseResult failing, const RunOptions& options);

}  // namespace rankcheck::harness
