#include <rankcheck/properties/gather/parts.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/shared/rows.h>
#include <rankcheck/properties/shared/tensors/calls.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

std::vector<ContractKey> gather_keys() {
  std::vector<ContractKey> keys = {
      {"gradient",
       {"local", "sum", "scaled", "none", "unchecked"},
       "a rank's input gets its own rows of: its upstream gradient; the sum of all ranks'; world "
       "times its own; nothing; whatever it may",
       {"local", "sum", "scaled"},
       {"gradient-value"}},
      {.name = "result",
       .values = {"concat", "list", "stack"},
       .meaning = "how the ranks' tensors come back",
       .inferable = {"concat", "list", "stack"},
       .deciding = {"size-invariant"},
       .inferred_first = true},
      rows_key()};
  std::ranges::move(setting_keys(), std::back_inserter(keys));
  std::ranges::move(call_keys(), std::back_inserter(keys));
  keys.push_back({.name = "dim",
                  .values = {"0"},
                  .meaning = "the dimension to join along",
                  .form = ContractKey::kInteger,
                  .low = -4,
                  .high = 3});
  keys.push_back({"scalars", {"no", "yes"}, "whether it takes tensors with no dimensions"});
  keys.push_back(
      {"single-rank-identity", {"no", "yes"}, "whether a lone rank gets its input itself"});
  keys.push_back(
      {"raises-uninitialized", {"no", "yes"}, "whether it raises without a process group"});
  return keys;
}

class GatherKind : public Kind {
 public:
  GatherKind()
      : Kind({.name = "gather",
              .summary = "f(tensor[, group]): gives every rank all ranks' rows, with a gradient",
              .driver = "tensor",
              .contract_keys = gather_keys(),
              .properties = gather_properties(),
              .recorder = &gather_recorder(),
              .has_study = true}) {}

  std::any terms(const Scope& scope) const override { return GatherTerms(scope.contract); }
  Space space(const Scope& scope) const override { return gather_space(scope); }

  Case read(const Json& data) const override { return Case::of(GatherCase::read(data)); }
  std::string outside(const Case& c, const Scope& scope) const override {
    return c.as<GatherCase>().outside(scope);
  }
  std::string describe(const Case& c) const override { return c.as<GatherCase>().describe(); }

  Jobs next_jobs(const Trial& trial) const override {
    const auto& terms = trial.scope.as<GatherTerms>();
    if (trial.is_study()) return probes_for_dicts(trial, plain_gather(trial.scope, 2).job(terms));
    return trial.jobs.empty() ? jobs_of(trial.c.as<GatherCase>(), terms) : Jobs();
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return judge_gather(trial); }

  void settle(Scope& scope) const override { pin_world_by_rows(scope); }
  std::vector<Json> deciding_cases(const Scope& scope, std::string_view /*key*/) const override {
    return {plain_gather(scope, 2).write(), plain_gather(scope, 3).write()};
  }
  void learn(const Trial& trial, const std::vector<Outcome>& /*outcomes*/,
             Scope& /*scope*/) const override {
    if (trial.is_study()) refuse_dict_subject(trial);
  }

  Conclusion conclude(const Scope& scope) const override {
    const auto gradient = scope.as<GatherTerms>().gradient;
    if (gradient == GatherTerms::kUnchecked)
      return {.untried = {"the value of its gradient (leave out gradient=unchecked)"}};
    if (gradient != GatherTerms::kLocal || !scope.contract.term("gradient").is_settled()) return {};
    return {.notes = {"Under DDP, a loss over all gathered rows gets 1/world of the one-process "
                      "gradient (1/W): "
                      "DDP averages, and gradient=local does not make up for it."}};
  }
  Explanation explain(const Trial& trial) const override {
    return {hint_at_callers(trial.c.as<GatherCase>().setting, trial)};
  }

  Json spell_out(const Case& c, const Scope& scope) const override {
    const GatherCase full = c.as<GatherCase>().with_values(scope.as<GatherTerms>());
    return is_small_enough_to_spell(full) ? full.write() : c.data;
  }
};

}  // namespace

const Kind& gather_kind() {
  static const GatherKind kind;
  return kind;
}

}  // namespace rankcheck::properties
