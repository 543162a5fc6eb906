#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/gather/kind.h>
#include <rankcheck/properties/gather/properties.h>
#include <rankcheck/properties/gather/recorder.h>
#include <rankcheck/properties/gather/space.h>
#include <rankcheck/properties/shared/tensors/calls.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

std::string describe_call(const GatherCall& call) {
  if (call.repeat) return "the same again";
  if (call.keep) return fmt::format("new values on all but member {}", *call.keep);
  const std::string rows = excerpt(fmt::to_string(call.rows), 80);
  if (call.shape.empty()) return fmt::format("rows {}, {}", rows, call.dtype);
  return fmt::format("rows {} of shape {}, {}", rows, call.shape, call.dtype);
}

class GatherKind : public Kind {
 public:
  std::string name() const override { return "gather"; }
  std::string summary() const override {
    return "f(tensor[, group]): gives every rank all ranks' rows, with a gradient";
  }
  std::string driver() const override { return "tensor"; }

  std::vector<ContractKey> contract_keys() const override {
    std::vector<ContractKey> keys = {
        {"gradient",
         {"local", "sum", "scaled", "none"},
         "a rank's input gets its own rows of: its upstream gradient; the sum of all ranks'; world "
         "times its own; nothing",
         {"local", "sum", "scaled"},
         {"gradient-value"}},
        {"result",
         {"concat", "list", "stack"},
         "how the ranks' tensors come back",
         {"concat", "list", "stack"},
         {"size-invariant"},
         ContractKey::kChoice,
         true},
        {"rows", {"any", "nonempty", "equal"}, "the row counts it takes; equal ones are not zero"}};
    std::ranges::move(setting_keys(dtype_names()), std::back_inserter(keys));
    keys.push_back({.name = "dim",
                    .values = {"0"},
                    .meaning = "the dimension to join along",
                    .form = ContractKey::kInteger});
    keys.push_back({"scalars", {"no", "yes"}, "whether it takes tensors with no dimensions"});
    keys.push_back(
        {"single-rank-identity", {"no", "yes"}, "whether a lone rank gets its input itself"});
    keys.push_back(
        {"raises-uninitialized", {"no", "yes"}, "whether it raises without a process group"});
    return keys;
  }

  std::vector<PropertyInfo> properties() const override { return gather_properties(); }

  Json read(const Json& data) const override { return GatherCase::read(data).write(); }
  std::string outside(const Json& data, const Scope& scope) const override {
    return GatherCase::read(data).outside(scope);
  }

  std::vector<Json> small_cases(const Scope& scope) const override {
    return written(small_gathers(scope));
  }
  Json random_case(Draw& draw, const Scope& scope) const override {
    return random_gather(draw, scope).write();
  }
  std::vector<Json> shrinks(const Json& data) const override {
    return written(simpler_gathers(without_values(GatherCase::read(data))));
  }
  std::vector<Json> probes(const Scope& scope) const override {
    return written(gather_probes(scope));
  }

  std::vector<Job> jobs(const Json& data, const Scope& scope) const override {
    std::vector<Job> jobs;
    jobs.push_back(GatherCase::read(data).job(scope.contract));
    return jobs;
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return judge_gather(trial); }

  const Recorder* recorder() const override { return &gather_recorder(); }

  std::string describe(const Json& data) const override {
    const GatherCase c = GatherCase::read(data);
    std::string text = c.initialized ? describe_ranks(c.setting) : "no process group";
    text += ", " + (c.scalar ? "scalars, " + c.calls[0].dtype : describe_call(c.calls[0])) +
            describe_layouts(c.setting);
    for (size_t index = 1; index < c.calls.size(); ++index)
      text += "; then " + describe_call(c.calls[index]);
    return text;
  }

  std::vector<Trait> traits(const Json& data, const Scope& scope) const override {
    const GatherCase c = GatherCase::read(data);
    const auto any_call = [&](auto has) { return std::ranges::any_of(c.calls, has); };
    const bool empty =
        any_call([](const GatherCall& call) { return std::ranges::count(call.rows, 0) > 0; });
    const bool uneven = any_call([](const GatherCall& call) {
      return std::ranges::min(call.rows) < std::ranges::max(call.rows);
    });
    std::vector<Trait> traits;
    if (empty)
      traits.push_back(
          {"an empty rank", "If no rank is ever empty, say so: --contract rows=nonempty"});
    if (empty || uneven) {
      traits.push_back(
          {"unequal rows",
           empty ? "" : "If all ranks always have as many rows, say so: --contract rows=equal"});
    }
    if (c.calls.size() > 1) traits.push_back({"several calls"});
    if (c.scalar) traits.push_back({"scalars"});
    if (!c.initialized) traits.push_back({"no process group"});
    add_traits(c.setting, c.calls.back().dtype, scope, traits);
    return traits;
  }

  Names notes(const Scope& scope) const override {
    if (scope.contract["gradient"] != "local") return {};
    return {
        "Under DDP, a loss over all gathered rows gets 1/world of the one-process gradient (1/W): "
        "DDP averages, and gradient=local does not make up for it."};
  }

  Json spell_out(const Json& data, const Scope& scope) const override {
    const GatherCase full = GatherCase::read(data).with_values(scope.contract);
    return is_small_enough_to_spell(full) ? full.write() : data;
  }
};

}  // namespace

const Kind& gather_kind() {
  static const GatherKind kind;
  return kind;
}

}  // namespace rankcheck::properties
