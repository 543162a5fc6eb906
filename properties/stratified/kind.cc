#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/shared/samplers/driver.h>
#include <rankcheck/properties/stratified/parts.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

class StratifiedKind : public Kind {
 public:
  std::string name() const override { return "stratified"; }
  std::string summary() const override {
    return "S(labels, batch_size, num_replicas, rank, ...): yields batches that each hold every "
           "group";
  }
  std::string driver() const override { return "stratified"; }

  std::vector<ContractKey> contract_keys() const override {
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

  std::vector<PropertyInfo> properties() const override { return stratified::list_properties(); }

  std::any terms(const Scope& scope) const override { return stratified::Terms(scope.contract); }
  Space space(const Scope& scope) const override { return stratified::space(scope); }

  Case read(const Json& data) const override { return Case::of(stratified::Case::read(data)); }
  std::string outside(const Case& c, const Scope& scope) const override {
    return stratified::outside(c.as<stratified::Case>(), scope);
  }
  std::string describe(const Case& c) const override { return c.as<stratified::Case>().describe(); }

  std::vector<Job> jobs(const Case& c, const Scope& scope) const override {
    return c.as<stratified::Case>().jobs(scope);
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return stratified::judge(trial); }

  const Recorder* recorder() const override { return &stratified_recorder(); }

  MakeProgramDriver program_driver() const override { return sampler_program; }
  bool takes_labels() const override { return true; }

  std::vector<Json> probes(const Scope& scope, std::string_view /*key*/) const override {
    return stratified::probes(scope);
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
  Names hints(const Trial& trial) const override {
    return sampler::hint_at_size(trial.c.as<stratified::Case>().size(), trial.scope.contract);
  }
  Names remarks(const Trial& trial) const override { return stratified::tabulate_draws(trial); }

  bool mixes_hash_seeds() const override { return true; }
  int64_t default_cases(const Scope& scope) const override {
    return scope.fixed.contains("labels")
               ? sampler::affordable_cases(4 * scope.fixed["labels"].size(), scope)
               : 1000;
  }
};

}  // namespace

const Kind& stratified_kind() {
  static const StratifiedKind kind;
  return kind;
}

}  // namespace rankcheck::properties
