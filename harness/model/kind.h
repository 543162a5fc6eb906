// Internal. A kind is a sort of subject: its cases, its contract and its properties.
#pragma once

#include <rankcheck/harness/model/contract.h>
#include <rankcheck/harness/model/draw.h>
#include <rankcheck/harness/model/observation.h>
#include <rankcheck/harness/model/subject.h>

namespace rankcheck::harness {

constexpr int64_t kMaxWorld = 1024;

// What is settled for a whole check.
struct Scope {
  Contract contract;
  // The driver's description of the subject. "takes" lists the arguments that could be bound.
  Json subject = Json::object();
  // The fields that --fix pins. The search writes them over every case.
  Json fixed = Json::object();
  int64_t max_world = 8;

  bool takes(std::string_view argument) const {
    const auto found = subject.find("takes");
    return found != subject.end() && std::ranges::count(*found, Json(argument)) > 0;
  }
  // For a generator: the pinned value of a field that other fields depend on, or else `drawn`.
  int64_t pinned(const char* field, int64_t drawn) const {
    const auto found = fixed.find(field);
    return found != fixed.end() && found->is_number_integer() ? found->get<int64_t>() : drawn;
  }
};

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

  static Outcome skipped(std::string reason = "") { return {kSkipped, std::move(reason)}; }
  static Outcome holds() { return {kHolds}; }
  static Outcome broken(std::string message, std::string tag = "", Json evidence = {}) {
    return {kBroken, std::move(message), std::move(tag), std::move(evidence)};
  }
};

// A case that every rank completed, with all that properties may look at.
struct Trial {
  const Scope& scope;
  const Json& data;
  const std::vector<Job>& jobs;
  const Observation& observation;
};

struct PropertyInfo {
  std::string name;
  std::string promise;
};

// Something out of the ordinary about a case, such as an empty rank. The traits that survive
// shrinking are what a fault needs: they tell faults apart, and name the domain that avoids it.
struct Trait {
  std::string name;
  std::string hint;  // may be empty
};

class Recorder;

// A case is a JSON object with "world" and the kind's own fields.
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

  // Checks a case that a user may have written, and returns it with its defaults filled in.
  // Throws UsageError. Every function below is given only cases that came through here.
  virtual Json read(const Json& data) const = 0;
  // Why the contract or the subject's signature leaves this case out; empty if neither does.
  virtual std::string outside(const Json& data, const Scope& scope) const = 0;

  // The next four may propose cases that are invalid or outside the scope; those are dropped.
  virtual std::vector<Json> small_cases(const Scope& scope) const = 0;  // smallest first
  virtual Json random_case(Draw& draw, const Scope& scope) const = 0;
  virtual std::vector<Json> shrinks(const Json& data) const = 0;  // the boldest step first
  virtual std::vector<Json> probes(const Scope& /*scope*/) const { return {}; }

  virtual std::vector<Job> jobs(const Json& data, const Scope& scope) const = 0;
  // An outcome for each of properties().
  virtual std::vector<Outcome> judge(const Trial& trial) const = 0;

  // "2 ranks, rows [0, 1], float32".
  virtual std::string describe(const Json& data) const = 0;
  virtual std::vector<Trait> traits(const Json& data, const Scope& scope) const = 0;

  // Settles conventions that the subject's signature decides, before any probe, and refuses a
  // contract that contradicts itself.
  virtual void settle(Scope& /*scope*/) const {}
  // Lines for the end of the report.
  virtual Names notes(const Scope& /*scope*/) const { return {}; }
  // Lines for the end of the report from one trial. Asked of the first case of a search that pins
  // fields, and of a replayed one.
  virtual Names remarks(const Trial& /*trial*/) const { return {}; }
  // The case as it is saved: with any generated values written out.
  virtual Json spell_out(const Json& data, const Scope& /*scope*/) const { return data; }
  // Null if the kind has no golden fixtures and no recordings.
  virtual const Recorder* recorder() const { return nullptr; }
  // How many cases to run when the user does not say.
  virtual int64_t default_cases(const Scope& /*scope*/) const { return 1000; }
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
