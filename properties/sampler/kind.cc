#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/shared/samplers/driver.h>
#include <rankcheck/properties/shared/samplers/sharded_properties.h>
#include <rankcheck/properties/shared/samplers/sharded_space.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

sampler::Facts facts_of(const Trial& trial) {
  return {trial, trial.c.as<sampler::Case>(), trial.scope.as<sampler::Terms>()};
}

Space sampler_space(const Scope& scope) {
  const auto& terms = scope.as<sampler::Terms>();
  SpaceOf<sampler::Case> space({});
  sampler::add_sharding(space, scope, terms, sampler::size_field(terms));
  sampler::add_plan(space, scope, terms.order.has_value(), sampler::may_starve);
  // What makes an order vary between runs nearly always shows through a shuffle too.
  const bool tries_both = space.find("shuffle")->values().size() > 1 &&
                          !scope.fixed.contains("shuffle") && !scope.fixed.contains("runs");
  space.tidy_with([tries_both](sampler::Case& c) {
    c.plan.fit_to(c.size);
    c.runs = tries_both && !c.shuffle && c.is_huge() ? 1 : 2;
  });
  space.default_cases = sampler::affordable_cases(scope.pinned("size", 1), scope);
  space.also_shrink_with(sampler::simpler);
  return space;
}

class SamplerKind : public Kind {
 public:
  SamplerKind()
      : Kind({.name = "sampler",
              .summary = "S(dataset, num_replicas, rank, ...): yields a rank's share of the "
                         "indices, or batches "
                         "of them",
              .driver = "sampler",
              .contract_keys = sampler::sharded_keys(),
              .properties = list_properties(sampler::sharded_properties()),
              .recorder = &sampler_recorder(),
              .mixes_hash_seeds = true,
              .program_driver = sampler_program}) {}

  std::any terms(const Scope& scope) const override { return sampler::Terms(scope.contract); }
  Space space(const Scope& scope) const override { return sampler_space(scope); }

  Case read(const Json& data) const override {
    static const Names names = sampler::Case::with_fields({"runs"});
    return Case::of(sampler::Case::read(Fields(data, names)));
  }
  std::string describe(const Case& c) const override { return c.as<sampler::Case>().describe(); }

  Jobs next_jobs(const Trial& trial) const override {
    if (!trial.jobs.empty()) return {};
    return trial.c.as<sampler::Case>().jobs(trial.scope, trial.scope.as<sampler::Terms>());
  }
  std::vector<Outcome> judge(const Trial& trial) const override {
    return check_properties(sampler::sharded_properties(), facts_of(trial));
  }

  std::vector<Json> deciding_cases(const Scope& scope, std::string_view /*key*/) const override {
    std::vector<Json> cases;
    const auto& terms = scope.as<sampler::Terms>();
    for (const auto& c : sampler::deciding_cases<sampler::Case>(space(scope), scope, terms))
      cases.push_back(c.write());
    return cases;
  }
  void settle(Scope& scope) const override { sampler::settle_sharded(scope); }

  Declarations skipped(const Trial& trial) const override {
    Declarations all = sampler::skipped_steps(trial);
    if (trial.jobs.size() == 1) all["runs"] = "a second run with shuffle=false (--fix runs=2)";
    return all;
  }
  Explanation explain(const Trial& trial) const override {
    return {sampler::sharded_hints(trial, trial.c.as<sampler::Case>(),
                                   trial.scope.as<sampler::Terms>())};
  }
  Names remarks(const Trial& trial) const override {
    return sampler::count_remainder(facts_of(trial), describe(trial.c));
  }
};

}  // namespace

const Kind& sampler_kind() {
  static const SamplerKind kind;
  return kind;
}

}  // namespace rankcheck::properties
