#include <rankcheck/harness/search/completes.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/test/jobs.h>
#include <rankcheck/properties/test/parts.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

class TestKind : public Kind {
 public:
  std::string name() const override { return "test"; }
  std::string summary() const override {
    return "a function under @rankcheck.given: your own property, with a field for each input";
  }
  std::string driver() const override { return "test"; }
  bool runs_tests() const override { return true; }
  std::vector<ContractKey> contract_keys() const override { return {}; }
  std::vector<PropertyInfo> properties() const override { return test_properties(); }
  bool mixes_hash_seeds() const override { return true; }
  int64_t default_cases(const Scope& /*scope*/) const override { return 100; }

  void settle(Scope& scope) const override { settle_test_pins(scope); }
  std::any terms(const Scope& scope) const override { return TestTerms(scope); }
  Space space(const Scope& scope) const override { return test_space(scope); }

  Case read(const Json& data) const override { return Case::of(TestCase::read(data)); }
  std::string outside(const Case& c, const Scope& scope) const override {
    return c.as<TestCase>().misfit(scope.as<TestTerms>());
  }
  std::string describe(const Case& c) const override { return c.as<TestCase>().describe(); }
  std::string listing(const Case& c, const Scope& scope) const override {
    return list_inputs(c.as<TestCase>(), scope.as<TestTerms>());
  }
  Json spell_out(const Case& c, const Scope& scope) const override {
    return c.as<TestCase>().spelled_out(scope.as<TestTerms>()).write();
  }

  std::vector<Job> jobs(const Case& c, const Scope& scope) const override {
    return test_jobs(c.as<TestCase>(), scope.as<TestTerms>());
  }
  std::vector<Job> closer_look(const Trial& trial) const override {
    const auto nudge = nudge_for_closer_look(trial);
    if (!nudge) return {};
    return closer_test_jobs(trial.c.as<TestCase>(), trial.scope.as<TestTerms>(), *nudge);
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return judge_test(trial); }

  void reconsider(const Trial& trial, std::vector<Outcome>& outcomes) const override {
    if (fails_alone(trial)) outcomes[0] = completes({}, trial.observation[0]).outcome;
  }

  Names hints(const Trial& trial) const override {
    const Run& alone = trial.observation[0];
    const Run& last = trial.observation.back();
    const Run& failed = completes({}, last).outcome.state == Outcome::kBroken ? last : alone;
    const RankRecord& rank = failed.ranks[failed.culprit.value_or(0)];
    Names hints;
    if (rank.result.contains("traceback")) hints.push_back(rank.result["traceback"]);
    if (&failed == &alone || (alone.culprit && alone.ranks[0].where == rank.where))
      hints.emplace_back(
          "It fails on one process too, which has all the data and a group of one rank.");
    return hints;
  }
};

}  // namespace

const Kind& test_kind() {
  static const TestKind kind;
  return kind;
}

}  // namespace rankcheck::properties
