#include <rankcheck/harness/search/case_runner.h>

namespace rankcheck::harness {
namespace {

enum class Fit { kYes, kNo, kUnknown, kTooCostly };

Fit probe(CaseRunner& runner, Mode mode, const ContractKey& key) {
  const std::vector<PropertyInfo>& properties = runner.kind().properties;
  Fit fit = Fit::kUnknown;
  for (const Json& proposed : runner.kind().deciding_cases(runner.scope(), key.name)) {
    // Pinned fields are left out: a convention does not show on every case.
    const Case c = runner.kind().read(proposed);
    if (!runner.outside(c).empty()) continue;
    RunOptions options = runner.usual();
    CaseResult result = runner.run(c, mode, options);
    if (result.timed_out()) {
      options.timeout *= 2;
      result = runner.run(c, mode, options);
    }
    // A crash that decides the key is an answer, as for a subject that aborts on two dimensions.
    const bool decides = contains(key.deciding, properties[0].name);
    if (result.timed_out() || (result.crashed() && !decides)) return Fit::kTooCostly;
    for (size_t i = 0; i < properties.size(); ++i) {
      if (!contains(key.deciding, properties[i].name)) continue;
      if (result.outcomes[i].state == Outcome::kBroken) return Fit::kNo;
      if (result.outcomes[i].state == Outcome::kHolds ||
          result.outcomes[i].state == Outcome::kWarns)
        fit = Fit::kYes;
    }
  }
  return fit;
}

// False if the subject is too slow or too brittle to be probed any further.
bool infer_key(CaseRunner& runner, Mode mode, const ContractKey& key) {
  Contract& contract = runner.scope().contract;
  const Contract before = contract;
  size_t misfits = 0;
  for (const std::string& value : key.inferable) {
    contract.infer(key.name, value);
    runner.rescope();
    const Fit fit = probe(runner, mode, key);
    if (fit == Fit::kYes) return true;
    contract = before;
    misfits += fit == Fit::kNo ? 1 : 0;
    if (misfits == key.inferable.size()) contract.mark_unfit(key.name);
    runner.rescope();
    if (fit == Fit::kTooCostly) return false;
  }
  return true;
}

}  // namespace

void infer_contract(CaseRunner& runner, Mode mode) {
  std::vector<ContractKey> keys = runner.kind().contract_keys;
  std::ranges::stable_partition(keys, &ContractKey::inferred_first);
  for (const ContractKey& key : keys) {
    const bool is_open =
        runner.scope().contract.term(key.name).source == Contract::Source::kDefault;
    if (is_open && !infer_key(runner, mode, key)) return;
  }
  if (runner.kind().has_study) runner.study(mode);
}

}  // namespace rankcheck::harness
