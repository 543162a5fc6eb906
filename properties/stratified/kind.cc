#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/shared/samplers/driver.h>
#include <rankcheck/properties/stratified/parts.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

std::vector<ContractKey> stratified_keys() {
  std::vector<ContractKey> keys = {
      {"strategy",
       {"oversample", "undersample", "any"},
       "an epoch draws every sample; draws none twice; promises neither. A subject that takes a "
       "strategy gets both",
       {"oversample", "undersample"},
       {"oversample-covers", "undersample-no-repeats"}},
      {"balance", {"even", "any"}, "whether the groups' totals stay within one of each other"},
      {"labels",
       {"any", "integers", "identifiers"},
       "integers and strings in a list, and integers in an array or tensor; or only lists of "
       "integers from 0; or any, and integers too large for a float"},
      {"order", {"any", "ignite"}, "whose stream of batches it follows, bit for bit"},
      {.name = "groups-per-batch",
       .values = {"all"},
       .meaning = "the fewest groups that a batch holds",
       .form = ContractKey::kInteger,
       .low = 1,
       .high = 1024}};
  std::ranges::move(sampler::loop_keys(), std::back_inserter(keys));
  return keys;
}

class StratifiedKind : public Kind {
 public:
  StratifiedKind()
      : Kind({.name = "stratified",
              .summary = "S(labels, batch_size, num_replicas, rank, ...): yields batches that each "
                         "hold every "
                         "group",
              .driver = "stratified",
              .contract_keys = stratified_keys(),
              .properties = stratified::list_properties(),
              .recorder = &stratified_recorder(),
              .mixes_hash_seeds = true,
              .takes_labels = true,
              .program_driver = sampler_program}) {}

  std::any terms(const Scope& scope) const override { return stratified::Terms(scope.contract); }
  Space space(const Scope& scope) const override {
    Space space = stratified::space(scope);
    if (scope.fixed.contains("labels"))
      space.default_cases = sampler::affordable_cases(4 * scope.fixed["labels"].size(), scope);
    return space;
  }

  Case read(const Json& data) const override { return Case::of(stratified::Case::read(data)); }
  std::string outside(const Case& c, const Scope& scope) const override {
    return stratified::outside(c.as<stratified::Case>(), scope);
  }
  std::string describe(const Case& c) const override { return c.as<stratified::Case>().describe(); }

  Jobs next_jobs(const Trial& trial) const override {
    return trial.jobs.empty() ? trial.c.as<stratified::Case>().jobs(trial.scope) : Jobs();
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return stratified::judge(trial); }

  std::vector<Json> deciding_cases(const Scope& scope, std::string_view /*key*/) const override {
    return stratified::deciding_cases(scope);
  }
  void settle(Scope& scope) const override {
    stratified::measure_pinned_labels(scope);
    // A C++ subject need not say that it takes what every stratified sampler does.
    const Json given = scope.subject.value("given", Json::object());
    if (!scope.takes("batch_size") && !given.contains("batch_size"))
      scope.subject["takes"].push_back("batch_size");
    if (given.contains("strategy") &&
        scope.contract.term("strategy").source == Contract::Source::kDefault) {
      scope.contract.infer("strategy", given["strategy"]);
    }
  }

  Declarations skipped(const Trial& trial) const override { return sampler::skipped_steps(trial); }
  Explanation explain(const Trial& trial) const override {
    return {sampler::hint_at_size(trial.c.as<stratified::Case>().size(), trial.scope.contract)};
  }
  Names remarks(const Trial& trial) const override { return stratified::tabulate_draws(trial); }
};

}  // namespace

const Kind& stratified_kind() {
  static const StratifiedKind kind;
  return kind;
}

}  // namespace rankcheck::properties
