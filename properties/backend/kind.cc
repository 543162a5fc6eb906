#include <rankcheck/properties/backend/parts.h>
#include <rankcheck/properties/registry.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

class BackendKind : public Kind {
 public:
  BackendKind()
      : Kind({.name = "backend",
              .summary = "gloo, shm or module:name: a whole c10d backend, on real processes",
              .driver = "backend",
              .contract_keys = setting_keys(),
              .properties = backend_properties(),
              .brings_backend = true,
              .python_subjects = {{"gloo", ""}, {"shm", "rankcheck.shm"}}}) {}

  std::any terms(const Scope& /*scope*/) const override { return {}; }
  Space space(const Scope& scope) const override { return backend_space(scope); }

  Case read(const Json& data) const override { return Case::of(BackendCase::read(data)); }
  std::string describe(const Case& c) const override { return c.as<BackendCase>().describe(); }

  Jobs next_jobs(const Trial& trial) const override {
    if (!trial.jobs.empty()) return {};
    Jobs jobs;
    jobs.push_back(trial.c.as<BackendCase>().job());
    jobs[0].backend = trial.scope.subject.at("backend");
    return jobs;
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return judge_backend(trial); }
};

}  // namespace

const Kind& backend_kind() {
  static const BackendKind kind;
  return kind;
}

}  // namespace rankcheck::properties
