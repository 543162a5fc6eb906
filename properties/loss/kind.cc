#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/loss/parts.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/shared/rows.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr size_t kMaxInputs = 6;

std::vector<ContractKey> loss_keys() {
  return {
      rows_key(),
      {"scale", {"1", "1/world"}, "the share of the one-process gradient that it gives"},
      {.name = "inputs",
       .values = {"features", "labels", "binary"},
       .meaning = "its inputs in order, with commas between: the model's output; class indices "
                  "below its width; zeros and ones in its shape. Inferred from the names",
       .form = ContractKey::kList},
      {"dtype",
       {"float64", "float32"},
       "the model's dtype; float32 is inferred only if float64 fails on one process",
       {"float64", "float32"},
       {"completes"}},
      {"min-rows", {"0", "2", "3"}, "the rows that each rank needs, as for batch statistics"},
      {.name = "ignored",
       .values = {"none"},
       .meaning = "a label that some rows get, and that it ignores, such as -100. Inferred on one "
                  "process; declare none if no row ever has it",
       .form = ContractKey::kInteger,
       .low = INT32_MIN,
       .high = INT32_MAX},
      {"unused-parameters", {"none", "found"}, "whether DDP is built with find_unused_parameters"},
      {.name = "steps",
       .values = {"3"},
       .meaning = "how many steps one loss takes; 1 for state that is each rank's own on purpose",
       .form = ContractKey::kInteger,
       .low = 1,
       .high = kMaxSteps},
      {.name = "batch-size",
       .values = {"any", "fixed"},
       .meaning = "whether the rows may change from step to step, as in an epoch's last batch",
       .is_quiet = true}};
}

class LossKind : public Kind {
 public:
  LossKind()
      : Kind({.name = "loss",
              .summary = "f(features[, features][, targets]): a scalar loss that may gather or "
                         "reduce inside",
              .driver = "loss",
              .contract_keys = loss_keys(),
              .properties = loss_properties(),
              .has_study = true}) {}

  // A Python driver gives the "inputs" that the names suggest, and for each number of inputs that
  // the subject cannot take, the reason, in "misfits".
  void settle(Scope& scope) const override {
    pin_world_by_rows(scope);
    if (scope.contract.term("inputs").source == Contract::Source::kDefault &&
        scope.subject.contains("inputs")) {
      scope.contract.infer("inputs",
                           fmt::to_string(fmt::join(scope.subject["inputs"].get<Names>(), ",")));
    }
    const Names inputs = scope.contract.list("inputs");
    if (!contains(inputs, "features") || inputs.size() > kMaxInputs) {
      throw UsageError(fmt::format("inputs={} must list features, and at most {} inputs in all",
                                   scope.contract["inputs"], kMaxInputs));
    }
    if (scope.contract.integer("ignored") && !contains(inputs, "labels"))
      throw UsageError(
          fmt::format("ignored={} needs labels among its inputs", scope.contract["ignored"]));
    const std::string misfit =
        scope.subject.value("misfits", Json::object()).value(std::to_string(inputs.size()), "");
    if (!misfit.empty())
      throw UsageError(fmt::format("with inputs={}, {}", scope.contract["inputs"], misfit));
  }

  std::any terms(const Scope& scope) const override { return LossTerms(scope); }
  Space space(const Scope& scope) const override {
    Space space = loss_space(scope);
    // A case takes up to six steps, under DDP and then four times alone, and the space is small.
    space.default_cases = 200;
    return space;
  }

  Case read(const Json& data) const override { return Case::of(LossCase::read(data)); }
  std::string outside(const Case& c, const Scope& scope) const override {
    if (std::ranges::min(c.as<LossCase>().rows) >= scope.as<LossTerms>().min_rows) return "";
    return "a rank has fewer rows than min-rows=" + scope.contract["min-rows"];
  }
  std::string describe(const Case& c) const override { return c.as<LossCase>().describe(); }

  Jobs next_jobs(const Trial& trial) const override {
    if (trial.is_study()) return probes_of_loss(trial);
    return trial.jobs.empty() ? trial.c.as<LossCase>().jobs(trial.scope.as<LossTerms>()) : Jobs();
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return judge_loss(trial); }

  std::vector<Json> deciding_cases(const Scope& /*scope*/,
                                   std::string_view /*key*/) const override {
    return {LossCase{{6}}.write()};
  }
  void learn(const Trial& trial, const std::vector<Outcome>& /*outcomes*/,
             Scope& scope) const override {
    if (trial.is_study()) learn_of_loss(trial, scope);
  }

  Explanation explain(const Trial& trial) const override {
    const bool may_be_unused =
        trial.observation.size() > 1 && trial.scope.described("has_parameters") == true;
    if (!may_be_unused || trial.scope.as<LossTerms>().finds_unused) return {};
    std::string hint = "DDP waits for the gradient of every parameter, on every rank.\n";
    if (const Json idle = trial.scope.described("idle"); !idle.empty()) {
      hint += fmt::format("It never uses its parameter {}. Freeze it, or take it out.\n",
                          fmt::join(idle.get<Names>(), ", "));
    }
    return {{hint + trial.scope.contract.hint("you build DDP with find_unused_parameters",
                                              "unused-parameters", "found")}};
  }
};

}  // namespace

const Kind& loss_kind() {
  static const LossKind kind;
  return kind;
}

}  // namespace rankcheck::properties
