#include <fmt/format.h>
#include <rankcheck/properties/collective/parts.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/shared/tensors/calls.h>
#include <rankcheck/properties/shared/tensors/reduction.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

std::vector<ContractKey> collective_keys(const std::string& name) {
  const Names inputs = name == "all_reduce" ? Names{"kept", "in-place"} : Names{"kept"};
  Names any_input = inputs;
  if (name == "all_reduce") any_input.emplace_back("overwritten");
  Names gradients = {"unchecked", "adjoint", "identity"};
  if (name == "reduce_scatter") gradients.pop_back();
  std::vector<ContractKey> keys = {
      {"form",
       {"rank", "world"},
       "one rank's part, or the local form over a list of all ranks' tensors",
       {"rank", "world"},
       {"size-invariant"}},
      {"input",
       any_input,
       name == "all_reduce"
           ? "its input: stays as it was; ends up holding the result; may end up holding anything"
           : "its input stays as it was",
       inputs,
       {"input-untouched"}},
      {"op", reduce_ops(),
       Collective::named(name).reduces()
           ? "the reduction; a subject with an `op` parameter is passed it"
           : "ignored, since nothing is reduced"},
      {"gradient", gradients,
       "not looked at; that of the sum of all ranks' losses; the rank's own upstream gradient"},
      {"dims",
       {"any", "1"},
       "whether one rank's part takes several dimensions, with chunks along the first",
       {"any", "1"},
       {"completes", "size-invariant", "values"}}};
  std::ranges::move(setting_keys(), std::back_inserter(keys));
  std::ranges::move(call_keys(), std::back_inserter(keys));
  return keys;
}

class CollectiveKind : public Kind {
 public:
  CollectiveKind(const std::string& name, const std::string& gives)
      : Kind({.name = name,
              .summary =
                  "f(tensor[, group]) or f(rank_tensors[, collective]): gives rank r " + gives,
              .driver = "tensor",
              .contract_keys = collective_keys(name),
              .properties = collective_properties(),
              .recorder = &collective_recorder(name),
              .has_study = true,
              .program_driver = collective_program,
              .program_terms = collective_program_terms}),
        collective_(Collective::named(name)) {}

  void settle(Scope& scope) const override {
    Contract& contract = scope.contract;
    const std::string form = scope.subject.value(
        "form", scope.takes("collective") && !scope.takes("group") ? "world" : "");
    const bool is_open = contract.term("form").source == Contract::Source::kDefault;
    if (is_open && !form.empty()) contract.infer("form", form);
    if (!is_open && scope.subject.contains("form") && form != contract["form"])
      throw UsageError("this subject has form=" + form);
    if (contract["gradient"] == "unchecked") return;
    if (contract["form"] == "world")
      throw UsageError("gradients are checked only for one rank's part, form=rank");
    if (is_open) contract.infer("form", "rank");
  }

  std::any terms(const Scope& scope) const override {
    return CollectiveTerms(collective_, scope.contract);
  }
  Space space(const Scope& scope) const override { return collective_space(collective_, scope); }

  Case read(const Json& data) const override {
    return Case::of(CollectiveCase::read(collective_, data));
  }
  std::string outside(const Case& c, const Scope& scope) const override {
    return c.as<CollectiveCase>().outside(scope);
  }
  std::string describe(const Case& c) const override { return c.as<CollectiveCase>().describe(); }

  Jobs next_jobs(const Trial& trial) const override {
    const auto& terms = trial.scope.as<CollectiveTerms>();
    if (!trial.is_study())
      return trial.jobs.empty() ? jobs_of(trial.c.as<CollectiveCase>(), terms) : Jobs();
    if (terms.calls.is_local) return {};
    return probes_for_dicts(trial, plain_collective(collective_, trial.scope, 2).job(terms));
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return judge_collective(trial); }

  std::vector<Json> deciding_cases(const Scope& scope, std::string_view key) const override {
    const auto& terms = scope.as<CollectiveTerms>();
    if (key == "dims" && terms.calls.is_local) return {};
    const Ints shape = key == "dims" && terms.has_dims ? Ints{5} : Ints();
    return {plain_collective(collective_, scope, 2, shape).write(),
            plain_collective(collective_, scope, 3, shape).write()};
  }
  void learn(const Trial& trial, const std::vector<Outcome>& /*outcomes*/,
             Scope& /*scope*/) const override {
    if (trial.is_study()) refuse_dict_subject(trial);
  }

  Conclusion conclude(const Scope& scope) const override {
    const Contract& contract = scope.contract;
    const auto& calls = scope.as<CollectiveTerms>().calls;
    const Contract::Term& dims = contract.term("dims");
    Conclusion conclusion;
    if (dims.source == Contract::Source::kInferred && !dims.is_default) {
      conclusion.warnings = {
          "It goes wrong on a tensor of two dimensions, so it was held to one.\n" +
          contract.hint("it only ever gets one", "dims", "1") +
          "\nTo see the failure: " + contract.spell({{"dims", "any"}})};
    }
    if (!calls.has_gradient && !calls.is_local)
      conclusion.untried = {"the gradient of its backward (" +
                            contract.spell({{"gradient", "adjoint"}}) + ")"};
    return conclusion;
  }
  Explanation explain(const Trial& trial) const override {
    return {hint_at_callers(trial.c.as<CollectiveCase>().setting, trial)};
  }

  Json spell_out(const Case& c, const Scope& scope) const override {
    const CollectiveCase full = c.as<CollectiveCase>().with_values(scope.as<CollectiveTerms>());
    return is_small_enough_to_spell(full) ? full.write() : c.data;
  }

 private:
  Collective collective_;
};

}  // namespace

const Kind& collective_kind(const std::string& name) {
  static const CollectiveKind all[] = {
      {"all_gather", "all inputs, joined"},
      {"all_reduce", "their elementwise reduction"},
      {"reduce_scatter", "chunk r of their reduction"},
      {"all_to_all", "chunk r of each input, joined"},
  };
  return all[Collective::named(name).which];
}

}  // namespace rankcheck::properties
