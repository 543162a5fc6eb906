#include <rankcheck/properties/backend/parts.h>
#include <rankcheck/properties/registry.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

class BackendKind : public Kind {
 public:
  std::string name() const override { return "backend"; }
  std::string summary() const override {
    return "gloo, shm or module:name: a whole c10d backend, on real processes";
  }
  std::string driver() const override { return "backend"; }
  bool is_backend() const override { return true; }
  std::map<std::string, std::string> python_subjects() const override {
    return {{"gloo", ""}, {"shm", "rankcheck.shm"}};
  }
  std::vector<ContractKey> contract_keys() const override { return setting_keys(); }
  std::vector<PropertyInfo> properties() const override { return backend_properties(); }

  std::any terms(const Scope& /*scope*/) const override { return {}; }
  Space space(const Scope& scope) const override { return backend_space(scope); }

  Case read(const Json& data) const override { return Case::of(BackendCase::read(data)); }
  std::string describe(const Case& c) const override { return c.as<BackendCase>().describe(); }

  std::vector<Job> jobs(const Case& c, const Scope& scope) const override {
    std::vector<Job> jobs;
    jobs.push_back(c.as<BackendCase>().job());
    jobs[0].backend = scope.subject.at("backend");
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
