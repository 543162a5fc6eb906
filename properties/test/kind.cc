#include <rankcheck/harness/search/completes.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/test/jobs.h>
#include <rankcheck/properties/test/parts.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

class TestKind : public Kind {
 public:
  TestKind()
      : Kind({.name = "test",
              .summary = "a function under @rankcheck.given: your own property, with a field for "
                         "each input",
              .driver = "test",
              .contract_keys = {},
              .properties = test_properties(),
              .completing_suffices = true,
              .naming = kTest,
              .is_contained = true,
              .mixes_hash_seeds = true}) {}

  void settle(Scope& scope) const override { settle_test_pins(scope); }
  std::any terms(const Scope& scope) const override { return TestTerms(scope); }
  Space space(const Scope& scope) const override {
    Space space = test_space(scope);
    space.default_cases = 100;
    return space;
  }

  Case read(const Json& data) const override { return Case::of(TestCase::read(data)); }
  std::string outside(const Case& c, const Scope& scope) const override {
    return c.as<TestCase>().misfit(scope.as<TestTerms>());
  }
  std::string describe(const Case& c) const override { return c.as<TestCase>().describe(); }
  Json spell_out(const Case& c, const Scope& scope) const override {
    return c.as<TestCase>().spelled_out(scope.as<TestTerms>()).write();
  }

  Jobs next_jobs(const Trial& trial) const override {
    const auto& c = trial.c.as<TestCase>();
    const auto& terms = trial.scope.as<TestTerms>();
    if (trial.jobs.empty()) return test_jobs(c, terms);
    const bool has_controls = std::ranges::count(trial.jobs, Role::kOneProcess, &Job::role) > 1;
    const auto nudge = has_controls ? std::nullopt : nudge_for_controls(trial);
    return nudge ? jobs_with_controls(c, terms, *nudge) : Jobs();
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return judge_test(trial); }

  void reconsider(const Trial& trial, std::vector<Outcome>& outcomes) const override {
    if (fails_alone(trial)) outcomes[0] = completes({}, *trial.last(Role::kOneProcess)).outcome;
  }

  Explanation explain(const Trial& trial) const override {
    const Run& alone = *trial.last(Role::kOneProcess);
    const Run& last = trial.observation.back();
    const Run& failed = completes({}, last).outcome.state == Outcome::kBroken ? last : alone;
    const RankRecord& rank = failed.ranks[failed.culprit.value_or(0)];
    Names hints;
    if (rank.result.contains("traceback")) hints.push_back(rank.result["traceback"]);
    if (&failed == &alone || (alone.culprit && alone.ranks[0].where == rank.where))
      hints.emplace_back(
          "It fails on one process too, which has all the data and a group of one rank.");
    return {hints, list_inputs(trial.c.as<TestCase>(), trial.scope.as<TestTerms>())};
  }
};

}  // namespace

const Kind& test_kind() {
  static const TestKind kind;
  return kind;
}

}  // namespace rankcheck::properties
