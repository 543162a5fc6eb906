#include <fmt/format.h>
#include <rankcheck/properties/collective/parts.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/shared/tensors/calls.h>
#include <rankcheck/properties/shared/tensors/reduction.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

class CollectiveKind : public Kind {
 public:
  CollectiveKind(const std::string& name, std::string gives)
      : collective_(Collective::named(name)), gives_(std::move(gives)) {}

  std::string name() const override { return collective_.name(); }
  std::string summary() const override {
    return "f(tensor[, group]) or f(rank_tensors[, collective]): gives rank r " + gives_;
  }
  std::string driver() const override { return "tensor"; }

  std::vector<ContractKey> contract_keys() const override {
    const Names inputs = name() == "all_reduce" ? Names{"kept", "in-place"} : Names{"kept"};
    Names gradients = {"unchecked", "adjoint", "identity"};
    if (name() == "reduce_scatter") gradients.pop_back();
    std::vector<ContractKey> keys = {
        {"form",
         {"rank", "world"},
         "one rank's part, or the local form over a list of all ranks' tensors",
         {"rank", "world"},
         {"size-invariant"}},
        {"input", inputs, "whether it may overwrite its input", inputs, {"input-untouched"}},
        {"op", reduce_ops(),
         collective_.reduces() ? "the reduction; a subject with an `op` parameter is passed it"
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

  std::vector<PropertyInfo> properties() const override { return collective_properties(); }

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

  std::vector<Job> jobs(const Case& c, const Scope& scope) const override {
    return jobs_of(c.as<CollectiveCase>(), scope.as<CollectiveTerms>());
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return judge_collective(trial); }

  std::vector<Json> probes(const Scope& scope, std::string_view key) const override {
    const auto& terms = scope.as<CollectiveTerms>();
    if (key == "dims" && terms.calls.is_local) return {};
    const Ints shape = key == "dims" && terms.has_dims ? Ints{5} : Ints();
    return {plain_collective(collective_, scope, 2, shape).write(),
            plain_collective(collective_, scope, 3, shape).write()};
  }
  void study(Scope& scope, const RunJob& run) const override {
    const auto& terms = scope.as<CollectiveTerms>();
    if (!terms.calls.is_local)
      refuse_dict_subject(plain_collective(collective_, scope, 2).job(terms), scope, run);
  }

  Names warnings(const Scope& scope) const override {
    const Contract::Term& dims = scope.contract.term("dims");
    if (dims.source != Contract::Source::kInferred || dims.is_default) return {};
    return {"It goes wrong on a tensor of two dimensions, so it was held to one.\n" +
            scope.contract.hint("it only ever gets one", "dims", "1") +
            "\nTo see the failure: " + scope.contract.spell({{"dims", "any"}})};
  }
  Names untried(const Scope& scope) const override {
    const auto& terms = scope.as<CollectiveTerms>();
    if (terms.calls.has_gradient || terms.calls.is_local) return {};
    return {"the gradient of its backward (" + scope.contract.spell({{"gradient", "adjoint"}}) +
            ")"};
  }
  Names hints(const Trial& trial) const override {
    return hint_at_callers(trial.c.as<CollectiveCase>().setting, trial);
  }

  Json spell_out(const Case& c, const Scope& scope) const override {
    const CollectiveCase full = c.as<CollectiveCase>().with_values(scope.as<CollectiveTerms>());
    return is_small_enough_to_spell(full) ? full.write() : c.data;
  }
  const Recorder* recorder() const override { return &collective_recorder(name()); }

  MakeProgramDriver program_driver() const override { return collective_program; }
  Json program_terms(const Contract& contract) const override {
    return collective_program_terms(contract);
  }

 private:
  Collective collective_;
  std::string gives_;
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
