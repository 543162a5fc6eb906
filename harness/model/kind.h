// Internal. A kind is a sort of subject: its contract, its space of cases and its properties.
#pragma once

#include <rankcheck/harness/model/observation.h>
#include <rankcheck/harness/model/space.h>
#include <rankcheck/harness/model/subject.h>

namespace rankcheck::harness {

// What one property says of one case.
struct Outcome {
  enum State {
    kSkipped,  // It does not apply. If it never does, a message makes it inconclusive.
    kHolds,
    kWarns,    // It holds, and the message is shown once as a warning.
    kUnknown,  // It cannot be judged; the property is inconclusive.
    kBroken,
  } state = kSkipped;
  // The first line is the headline; further lines are detail or advice.
  std::string message;
  // Tells ways of breaking one property apart. It must not vary while a case shrinks.
  std::string tag;
  // Data for reports that draw: see docs/architecture.md.
  Json evidence;
  // With kUnknown: the subject uses rankcheck wrongly, and the check ends with this message.
  bool is_misuse = false;
  // With kBroken, if a probe has shown it: which of the trial's runs that was, and the case that
  // makes the same probe at once. That case is then the one to be shrunk and saved.
  std::optional<size_t> run;
  Json direct_case;
  // With kSkipped: why it does not apply, and what would make it. The report shows this if it
  // never does.
  std::string reason;
  // With kBroken: it happens only on NCCL, so a run on Gloo would say nothing of it.
  bool rests_on_nccl = false;

  static Outcome inapplicable(std::string why) { return {.reason = std::move(why)}; }
  static Outcome skipped(std::string doubt = "") { return {kSkipped, std::move(doubt)}; }
  static Outcome holds() { return {kHolds}; }
  static Outcome broken(std::string message, std::string tag = "", Json evidence = {}) {
    return {kBroken, std::move(message), std::move(tag), std::move(evidence)};
  }
};

using Jobs = std::vector<Job>;

// A case, the jobs that have been run for it, and what their ranks did.
struct Trial {
  const Scope& scope;
  const Case& c;
  const Jobs& jobs;
  const Observation& observation;

  // A study has no case. It comes before the search, and its jobs are probes.
  bool is_study() const { return !c.typed.has_value(); }
  // The latest run in this role; null if there is none.
  const Run* last(Role role) const;
};

struct PropertyInfo {
  std::string name;
  std::string promise;
  // The topics of Run::blind that it cannot be judged without.
  Names needs;
};

class Recorder;

// What is plain data about a kind.
struct KindInfo {
  std::string name;
  std::string summary;
  // The module of rankcheck._worker.drivers that binds and calls Python subjects of this kind.
  std::string driver;
  // Kind's constructor adds `unchecked`.
  std::vector<ContractKey> contract_keys;
  // A case's fault is reported under the first that it breaks, so causes come before their
  // consequences. Kind's constructor puts `completes` before them.
  std::vector<PropertyInfo> properties;
  // Null if it has no golden fixtures and no recordings.
  const Recorder* recorder = nullptr;

  // For the search.
  bool has_study = false;
  bool judges_breakdowns = false;    // its properties are judged where `completes` is broken too
  bool completing_suffices = false;  // for a pass, since its subjects assert things themselves
  bool has_slow_runs = false;        // so none is spent on a hint, and one time-out is the last
  // Each property that one case breaks is then a fault of its own, and they are listed by harm. Its
  // report names only a few of the branches that were not reached.
  bool is_program = false;
  bool brings_backend = false;  // in its jobs, which so run on real processes only

  // For the command, which must find the subject and start its hosts.
  enum Naming { kCallable, kTest, kScript } naming = kCallable;
  bool is_contained = false;
  bool mixes_hash_seeds = false;  // so a second host loads beside the first
  bool takes_labels = false;      // its cases have "labels", which --labels may pin
  // The built-in subjects that are Python's to load, each with the module that it needs, if any.
  std::map<std::string, std::string> python_subjects;
  // Null if a program in another language cannot be of this kind.
  MakeProgramDriver program_driver = nullptr;
  // What every request to such a program says of the contract, if anything. Throws UsageError if no
  // program can meet it.
  Json (*program_terms)(const Contract&) = nullptr;
};

// What a kind adds to the report of a fault.
struct Explanation {
  Names hints;          // shown if it broke `completes`
  std::string listing;  // the case's inputs as source code
};

// What a kind adds to the end of a report.
struct Conclusion {
  Names notes;
  Names warnings;
  Names untried;   // what another contract would have checked too
  Names needless;  // what was left out since it could show nothing, which is listed last
  Json saw;        // counts of what was observed, by name
  std::string saw_in_words;
};

// Its functions stand in the order in which a check first calls them.
class Kind : public KindInfo {
 public:
  explicit Kind(KindInfo info);
  virtual ~Kind() = default;

  Names property_names() const;

  // Settles conventions that the subject's signature decides, before anything runs, and refuses a
  // contract that contradicts itself.
  virtual void settle(Scope& /*scope*/) const {}
  // The contract as the kind's own struct, for Scope::terms.
  virtual std::any terms(const Scope& scope) const = 0;
  // It may refer to `scope`.
  virtual Space space(const Scope& scope) const = 0;
  // Cases that tell whether the contract's present value of this key fits.
  virtual std::vector<Json> deciding_cases(const Scope& /*scope*/, std::string_view /*key*/) const {
    return {};
  }

  // Checks a case that a user may have written, and fills in its defaults. Throws UsageError. Every
  // function below is given only cases that came through here.
  virtual Case read(const Json& data) const = 0;
  // Why the scope leaves this case out, beyond what its space says; empty if it does not.
  virtual std::string outside(const Case& /*c*/, const Scope& /*scope*/) const { return ""; }

  // The jobs to run next, given what the trial's have shown. It is first asked with none, and the
  // trial is over once it gives none.
  virtual Jobs next_jobs(const Trial& trial) const = 0;
  // An outcome for each property after `completes`.
  virtual std::vector<Outcome> judge(const Trial& trial) const = 0;
  // Has the last word on the outcomes, of which `completes` is the first. Skipping that one lays
  // the breakdown to another property. Skipping it with a message says that the subject has
  // refused the case.
  virtual void reconsider(const Trial& /*trial*/, std::vector<Outcome>& /*outcomes*/) const {}
  // Keeps in the scope what later trials need to know of this one. It is given the study, and each
  // case that the search counts. Throws UsageError for a subject of another sort than the kind's.
  virtual void learn(const Trial& /*trial*/, const std::vector<Outcome>& /*outcomes*/,
                     Scope& /*scope*/) const {}

  // What the subject could not be put through, such as a level, by name. Each has its words for
  // the report, if it needs any.
  virtual Declarations skipped(const Trial& /*trial*/) const { return {}; }
  // Lines for the end of the report from one trial. Asked of the first case of a search that pins
  // fields, and of a replayed one.
  virtual Names remarks(const Trial& /*trial*/) const { return {}; }
  // "2 ranks, rows [0, 1], float32".
  virtual std::string describe(const Case& c) const = 0;
  virtual Explanation explain(const Trial& /*failing*/) const { return {}; }
  // The case as it is saved: with any generated values written out.
  virtual Json spell_out(const Case& c, const Scope& /*scope*/) const { return c.data; }
  // Throws UsageError if the subject could run no case at all.
  virtual Conclusion conclude(const Scope& /*scope*/) const { return {}; }
};

// The space under the default contract, for a subject that takes every argument. Only its fields'
// names and values may be used.
std::vector<Field> widest_fields(const Kind& kind);

// A kind keeps its properties in a table of these. `Facts` is whatever it reads a trial into.
template <typename Facts>
struct Property {
  const char* name;
  const char* promise;
  Outcome (*check)(const Facts&);
};

template <typename Table>
std::vector<PropertyInfo> list_properties(const Table& table) {
  std::vector<PropertyInfo> infos;
  for (const auto& property : table) infos.push_back({property.name, property.promise});
  return infos;
}

template <typename Table, typename Facts>
std::vector<Outcome> check_properties(const Table& table, const Facts& facts) {
  std::vector<Outcome> outcomes;
  for (const auto& property : table) outcomes.push_back(property.check(facts));
  return outcomes;
}

}  // namespace rankcheck::harness
