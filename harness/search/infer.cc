#include <rankcheck/harness/check.h>
#include <rankcheck/harness/search/infer.h>

namespace rankcheck::harness {
namespace {

enum class Fit { kYes, kNo, kTooCostly };

Fit probe(Examiner& examiner, Group group, const ContractKey& key) {
  const std::vector<PropertyInfo> properties = all_properties(examiner.kind());
  bool held = false;
  for (const Json& proposed : examiner.kind().probes(examiner.scope())) {
    // Pinned fields are left out: a convention does not show on every case.
    const Json data = examiner.kind().read(proposed);
    if (!examiner.kind().outside(data, examiner.scope()).empty()) continue;
    RunOptions options = examiner.usual();
    Examined examined = examiner.examine(data, group, options);
    if (examined.timed_out()) {
      options.timeout *= 2;
      examined = examiner.examine(data, group, options);
    }
    if (examined.timed_out() || examined.crashed()) return Fit::kTooCostly;
    for (size_t i = 0; i < properties.size(); ++i) {
      if (!contains(key.deciding, properties[i].name)) continue;
      if (examined.outcomes[i].state == Outcome::kBroken) return Fit::kNo;
      held = held || examined.outcomes[i].state == Outcome::kHolds;
    }
  }
  return held ? Fit::kYes : Fit::kNo;
}

}  // namespace

void infer_contract(Examiner& examiner, Group group) {
  Contract& contract = examiner.scope().contract;
  std::vector<ContractKey> keys = examiner.kind().contract_keys();
  std::ranges::stable_partition(keys, &ContractKey::inferred_first);
  for (const ContractKey& key : keys) {
    if (contract.term(key.name).source != Contract::Source::kDefault) continue;
    const Contract before = contract;
    for (const std::string& value : key.inferable) {
      contract.infer(key.name, value);
      const Fit fit = probe(examiner, group, key);
      if (fit == Fit::kYes) break;
      contract = before;
      if (fit == Fit::kTooCostly) return;
    }
  }
}

}  // namespace rankcheck::harness
