#include <rankcheck/harness/search/infer.h>

namespace rankcheck::harness {
namespace {

enum class Fit { kYes, kNo, kTooCostly };

Fit probe(CaseRunner& runner, Mode mode, const ContractKey& key) {
  const std::vector<PropertyInfo> properties = all_properties(runner.kind());
  bool held = false;
  for (const Json& proposed : runner.kind().probes(runner.scope())) {
    // Pinned fields are left out: a convention does not show on every case.
    const Json data = runner.kind().read(proposed);
    if (!runner.kind().outside(data, runner.scope()).empty()) continue;
    RunOptions options = runner.usual();
    CaseResult result = runner.run(data, mode, options);
    if (result.timed_out()) {
      options.timeout *= 2;
      result = runner.run(data, mode, options);
    }
    if (result.timed_out() || result.crashed()) return Fit::kTooCostly;
    for (size_t i = 0; i < properties.size(); ++i) {
      if (!contains(key.deciding, properties[i].name)) continue;
      if (result.outcomes[i].state == Outcome::kBroken) return Fit::kNo;
      held = held || result.outcomes[i].state == Outcome::kHolds;
    }
  }
  return held ? Fit::kYes : Fit::kNo;
}

}  // namespace

void infer_contract(CaseRunner& runner, Mode mode) {
  Contract& contract = runner.scope().contract;
  std::vector<ContractKey> keys = runner.kind().contract_keys();
  std::ranges::stable_partition(keys, &ContractKey::inferred_first);
  for (const ContractKey& key : keys) {
    if (contract.term(key.name).source != Contract::Source::kDefault) continue;
    const Contract before = contract;
    for (const std::string& value : key.inferable) {
      contract.infer(key.name, value);
      const Fit fit = probe(runner, mode, key);
      if (fit == Fit::kYes) break;
      contract = before;
      if (fit == Fit::kTooCostly) return;
    }
  }
}

}  // namespace rankcheck::harness
