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

  static Outcome skipped(std::string reason = "") { return {kSkipped, std::move(reason)}; }
  static Outcome holds() { return {kHolds}; }
  static Outcome broken(std::string message, std::string tag = "", Json evidence = {}) {
    return {kBroken, std::move(message), std::move(tag), std::move(evidence)};
  }
};

// A case that every rank completed, with all that properties may look at.
struct Trial {
  const Scope& scope;
  const Case& c;
  const std::vector<Job>& jobs;
  const Observation& observation;
};

struct PropertyInfo {
  std::string name;
  std::string promise;
};

class Recorder;

using RunJob = std::function<Run(const Job&)>;

class Kind {
 public:
  virtual ~Kind() = default;

  virtual std::string name() const = 0;
  virtual std::string summary() const = 0;
  // The module of rankcheck._worker.drivers that binds and calls Python subjects of this kind.
  virtual std::string driver() const = 0;
  virtual std::vector<ContractKey> contract_keys() const = 0;
  // Without `completes`, which the harness adds. A case's fault is reported under the first
  // property that it breaks, so causes come before their consequences.
  virtual std::vector<PropertyInfo> properties() const = 0;

  // The contract as the kind's own struct, for Scope::terms.
  virtual std::any terms(const Scope& scope) const = 0;
  // It may refer to `scope`.
  virtual Space space(const Scope& scope) const = 0;

  // Checks a case that a user may have written, and fills in its defaults. Throws UsageError. Every
  // function below is given only cases that came through here.
  virtual Case read(const Json& data) const = 0;
  // Why the scope leaves this case out, beyond what its space says; empty if it does not.
  virtual std::string outside(const Case& /*c*/, const Scope& /*scope*/) const { return ""; }
  // "2 ranks, rows [0, 1], float32".
  virtual std::string describe(const Case& c) const = 0;
  // The case's inputs as source code, for a kind whose users declare their own.
  virtual std::string listing(const Case& /*c*/, const Scope& /*scope*/) const { return ""; }

  virtual std::vector<Job> jobs(const Case& c, const Scope& scope) const = 0;
  // Costlier jobs to run in place of those, if the trial cannot be judged by them alone.
  virtual std::vector<Job> closer_look(const Trial& /*trial*/) const { return {}; }
  // An outcome for each of properties().
  virtual std::vector<Outcome> judge(const Trial& trial) const = 0;

  // True if subjects are whole scripts. `judge` then gets the trials that broke `completes` too.
  virtual bool runs_scripts() const { return false; }
  // True if subjects are users' own tests, which have their own settings.
  virtual bool runs_tests() const { return false; }
  // Has the last word on the outcomes, of which `completes` is the first. Skipping that one lays
  // the breakdown to another property; if none is broken, the subject has refused the case.
  virtual void reconsider(const Trial& /*trial*/, std::vector<Outcome>& /*outcomes*/) const {}
  // Cases that would show a fault which this trial only hints at, each with a name for that fault.
  virtual std::vector<std::pair<std::string, Json>> follow_ups(const Trial& /*trial*/) const {
    return {};
  }
  // The cases that a search starts with, for a kind whose cases are too slow to be left to chance.
  virtual std::vector<Json> first_cases(const Scope& /*scope*/, Draw& /*draw*/) const { return {}; }

  // Settles conventions that the subject's signature decides, before any probe, and refuses a
  // contract that contradicts itself.
  virtual void settle(Scope& /*scope*/) const {}
  // Cases that tell whether the contract's present value of this key fits.
  virtual std::vector<Json> probes(const Scope& /*scope*/, std::string_view /*key*/) const {
    return {};
  }
  // After the probes, adds to the subject's description what only running it can tell. Throws
  // UsageError for a subject of another sort than the kind takes.
  virtual void study(Scope& /*scope*/, const RunJob& /*run*/) const {}

  // Lines for the end of the report.
  virtual Names notes(const Scope& /*scope*/) const { return {}; }
  virtual Names warnings(const Scope& /*scope*/) const { return {}; }
  // What another contract would have checked too.
  virtual Names untried(const Scope& /*scope*/) const { return {}; }
  // What the subject could not be put through, such as a level, by name. Each has its words for
  // the report.
  virtual Declarations skipped(const Trial& /*trial*/) const { return {}; }
  // For a case that broke `completes`, beyond the hints of its traits.
  virtual Names hints(const Trial& /*trial*/) const { return {}; }
  // Lines for the end of the report from one trial. Asked of the first case of a search that pins
  // fields, and of a replayed one.
  virtual Names remarks(const Trial& /*trial*/) const { return {}; }
  // The case as it is saved: with any generated values written out.
  virtual Json spell_out(const Case& c, const Scope& /*scope*/) const { return c.data; }
  // Null if the kind has no golden fixtures and no recordings.
  virtual const Recorder* recorder() const { return nullptr; }
  // How many cases to run when the user does not say.
  virtual int64_t default_cases(const Scope& /*scope*/) const { return 1000; }
  // True if its cases give some ranks a second hash seed, whose host then loads beside the first.
  virtual bool mixes_hash_seeds() const { return false; }
  // True if the subject is itself a backend: it then runs on real processes only.
  virtual bool is_backend() const { return false; }
  // True if a case has "labels", which --labels may pin.
  virtual bool takes_labels() const { return false; }
  // The built-in subjects that are Python's to load, each with the module that it needs, if any.
  virtual std::map<std::string, std::string> python_subjects() const { return {}; }
  // Null if a program in another language cannot be of this kind.
  virtual MakeProgramDriver program_driver() const { return nullptr; }
  // What every request to such a program says of the contract. Throws UsageError if no program can
  // meet it.
  virtual Json program_terms(const Contract& /*contract*/) const { return Json::object(); }
};

// `completes`, and then the kind's own.
std::vector<PropertyInfo> all_properties(const Kind& kind);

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
