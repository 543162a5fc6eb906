#include <rankcheck/properties/loss/case.h>
#include <rankcheck/properties/loss/comparison.h>
#include <rankcheck/properties/loss/parts.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr int64_t kUsualIgnoredLabel = -100;
constexpr size_t kMaxLabelsTried = 4;
// No generated label is as large, so one from here on can only be a marker.
constexpr int64_t kPastAllClasses = 34;

Job probe_alone(const LossCase& c, const std::vector<std::vector<Batch>>& runs,
                const LossTerms& terms) {
  return {.role = Role::kProbe, .tasks = std::vector<Json>(1, c.task_alone(runs, terms))};
}

// The answers to its steps; none if it did not return.
Json steps_in(const Run& run) {
  const RankRecord& rank = run.ranks[0];
  if (rank.error == "OtherSort") throw UsageError(rank.detail);
  return rank.ending == Ending::kReturned ? rank.result.at("steps") : Json::array();
}

// It ignores a label if the features of the rows that have it make no difference.
Job probe_label(int64_t label, LossTerms terms) {
  terms.ignored = label;
  const LossCase c{.rows = {8}, .ignored = {2}};
  const Batch first = c.batch(0, terms);
  Batch second = first;
  for (size_t input = 0; input < second.size(); ++input) {
    if (terms.inputs[input] != LossTerms::kFeatures) continue;
    std::vector<double> values = first[input].reals();
    for (int64_t i = 0; i < c.ignored[0] * first[input].shape()[1]; ++i) values[i] = -values[i];
    second[input] = Array::of_reals(terms.dtype, first[input].shape(), values);
  }
  return probe_alone(c, {{first}, {second}}, terms);
}

bool shows_no_difference(const Run& run) {
  const Json steps = steps_in(run);
  if (steps.empty()) return false;
  const Gradients both{"", to_array(steps[0].at("gradient")).reals(),
                       to_array(steps[1].at("gradient")).reals()};
  return both.distance(1) < 1e-5 * length_of(both.alone);
}

Ints labels_to_try(const Scope& scope) {
  const auto& terms = scope.as<LossTerms>();
  const bool is_open = scope.contract.term("ignored").source == Contract::Source::kDefault;
  if (!is_open || std::ranges::count(terms.inputs, LossTerms::kLabels) == 0) return {};
  Ints labels = {kUsualIgnoredLabel};
  for (const int64_t number : scope.described("numbers")) {
    const bool may_mark = (number < 0 || number >= kPastAllClasses) && number != kUsualIgnoredLabel;
    if (may_mark && labels.size() < kMaxLabelsTried) labels.push_back(number);
  }
  return labels;
}

// What the study's runs have shown so far, and the probe that is due next.
struct LossStudy {
  bool has_parameters = false;
  std::optional<Names> idle;
  std::optional<int64_t> ignored;
  Jobs next;

  explicit LossStudy(const Trial& study) {
    const auto& terms = study.scope.as<LossTerms>();
    auto run = study.observation.begin();
    // Several batches are tried, since a parameter may serve one class or one expert.
    for (const LossCase& c : {LossCase{{6}}, LossCase{{2}, 2, 1}, LossCase{{64}, 6, 2}}) {
      if (run == study.observation.end()) {
        std::vector<Batch> batches;
        for (int64_t step = 0; step < std::min<int64_t>(terms.steps, 3); ++step)
          batches.push_back(c.batch(step, terms));
        next = {probe_alone(c, {batches}, terms)};
        return;
      }
      for (const Json& step : steps_in(*run++)) note_unused(step);
      if (!idle || idle->empty()) break;
    }
    for (const int64_t label : labels_to_try(study.scope)) {
      if (run == study.observation.end()) next = {probe_label(label, terms)};
      if (next.empty() && shows_no_difference(*run++)) ignored = label;
      if (!next.empty() || ignored) return;
    }
  }

  void note_unused(const Json& step) {
    has_parameters = step.at("parameters").size() > 1;
    const Names unused = step.value("unused", Names());
    if (!idle) idle = unused;
    std::erase_if(*idle, [&](const std::string& name) { return !contains(unused, name); });
  }
};

}  // namespace

Jobs probes_of_loss(const Trial& study) { return LossStudy(study).next; }

void learn_of_loss(const Trial& study, Scope& scope) {
  const LossStudy found(study);
  scope.subject["has_parameters"] = found.has_parameters;
  scope.subject["idle"] = found.idle.value_or(Names());
  if (found.ignored) scope.contract.infer("ignored", std::to_string(*found.ignored));
}

}  // namespace rankcheck::properties
