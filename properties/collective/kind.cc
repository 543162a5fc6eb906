#include <fmt/format.h>
#include <rankcheck/properties/collective/kind.h>
#include <rankcheck/properties/collective/program.h>
#include <rankcheck/properties/collective/properties.h>
#include <rankcheck/properties/collective/recorder.h>
#include <rankcheck/properties/collective/space.h>
#include <rankcheck/properties/shared/tensors/calls.h>
#include <rankcheck/properties/shared/tensors/reduction.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

class CollectiveKind : public Kind {
 public:
  CollectiveKind(std::string name, std::string gives)
      : collective_{std::move(name)}, gives_(std::move(gives)) {}

  std::string name() const override { return collective_.name; }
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
         "not looked at; that of the sum of all ranks' losses; the rank's own upstream gradient"}};
    std::ranges::move(setting_keys(dtype_names()), std::back_inserter(keys));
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

  Json read(const Json& data) const override { return parse(data).write(); }
  std::string outside(const Json& data, const Scope& scope) const override {
    return parse(data).outside(collective_, scope);
  }

  std::vector<Json> small_cases(const Scope& scope) const override {
    return written(small_collectives(collective_, scope));
  }
  Json random_case(Draw& draw, const Scope& scope) const override {
    return random_collective(collective_, draw, scope).write();
  }
  std::vector<Json> shrinks(const Json& data) const override {
    return written(simpler_collectives(collective_, without_values(parse(data))));
  }
  std::vector<Json> probes(const Scope& scope) const override {
    return written(collective_probes(collective_, scope));
  }

  std::vector<Job> jobs(const Json& data, const Scope& scope) const override {
    std::vector<Job> jobs;
    jobs.push_back(parse(data).job(collective_, scope.contract));
    return jobs;
  }
  std::vector<Outcome> judge(const Trial& trial) const override {
    return judge_collective(collective_, trial);
  }

  const Recorder* recorder() const override { return &collective_recorder(name()); }

  MakeProgramDriver program_driver() const override { return collective_program; }
  Json program_terms(const Contract& contract) const override {
    return collective_program_terms(contract);
  }

  std::string describe(const Json& data) const override {
    const CollectiveCase c = parse(data);
    const auto words = [](const CollectiveCall& call) {
      return call.repeat ? "the same again" : fmt::format("length {}, {}", call.length, call.dtype);
    };
    std::string text =
        describe_ranks(c.setting) + ", " + words(c.calls[0]) + describe_layouts(c.setting);
    for (size_t index = 1; index < c.calls.size(); ++index)
      text += "; then " + words(c.calls[index]);
    return text;
  }

  std::vector<Trait> traits(const Json& data, const Scope& scope) const override {
    const CollectiveCase c = parse(data);
    std::vector<Trait> traits;
    if (std::ranges::count(c.calls, 0, &CollectiveCall::length) > 0)
      traits.push_back({"no elements"});
    if (c.calls.size() > 1) traits.push_back({"several calls"});
    add_traits(c.setting, c.calls.back().dtype, scope, traits);
    return traits;
  }

  Json spell_out(const Json& data, const Scope& scope) const override {
    const CollectiveCase full = parse(data).with_values(collective_, scope.contract);
    return is_small_enough_to_spell(full) ? full.write() : data;
  }

 private:
  CollectiveCase parse(const Json& data) const { return CollectiveCase::read(collective_, data); }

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
  Names names;
  for (const Kind& kind : all) {
    if (kind.name() == name) return kind;
    names.push_back(kind.name());
  }
  throw UsageError(unknown("collective", name, names));
}

}  // namespace rankcheck::properties
