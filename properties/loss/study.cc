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

// The answers to its steps; none if it did not return.
Json steps_alone(const LossCase& c, const std::vector<std::vector<Batch>>& runs,
                 const LossTerms& terms, const RunJob& run) {
  const RankRecord rank = run({.tasks = std::vector<Json>(1, c.task_alone(runs, terms))}).ranks[0];
  if (rank.error == "OtherSort") throw UsageError(rank.detail);
  return rank.ending == Ending::kReturned ? rank.result.at("steps") : Json::array();
}

// Several batches are tried, since a parameter may serve one class or one expert.
Names idle_parameters(Scope& scope, const LossTerms& terms, const RunJob& run) {
  std::optional<Names> idle;
  for (const LossCase& c : {LossCase{{6}}, LossCase{{2}, 2, 1}, LossCase{{64}, 6, 2}}) {
    std::vector<Batch> batches;
    for (int64_t step = 0; step < std::min<int64_t>(terms.steps, 3); ++step)
      batches.push_back(c.batch(step, terms));
    for (const Json& step : steps_alone(c, {batches}, terms, run)) {
      scope.subject["has_parameters"] = step.at("parameters").size() > 1;
      const Names unused = step.value("unused", Names());
      if (!idle) idle = unused;
      std::erase_if(*idle, [&](const std::string& name) { return !contains(unused, name); });
    }
    if (!idle || idle->empty()) return {};
  }
  return idle.value_or(Names());
}

// It ignores a label if the features of the rows that have it make no difference.
bool ignores(int64_t label, LossTerms terms, const RunJob& run) {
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
  const Json steps = steps_alone(c, {{first}, {second}}, terms, run);
  if (steps.empty()) return false;
  const Gradients both{"", to_array(steps[0].at("gradient")).reals(),
                       to_array(steps[1].at("gradient")).reals()};
  return both.distance(1) < 1e-5 * length_of(both.alone);
}

}  // namespace

void study_loss(Scope& scope, const RunJob& run) {
  const LossTerms terms = scope.as<LossTerms>();
  const Names idle = idle_parameters(scope, terms, run);
  if (!terms.finds_unused) scope.subject["idle"] = idle;
  if (terms.ignored || std::ranges::count(terms.inputs, LossTerms::kLabels) == 0) return;
  Ints labels = {kUsualIgnoredLabel};
  for (const int64_t number : scope.described("numbers")) {
    const bool may_mark = (number < 0 || number >= kPastAllClasses) && number != kUsualIgnoredLabel;
    if (may_mark && labels.size() < kMaxLabelsTried) labels.push_back(number);
  }
  const auto found =
      std::ranges::find_if(labels, [&](int64_t label) { return ignores(label, terms, run); });
  if (found != labels.end()) scope.subject["ignores"] = *found;
}

}  // namespace rankcheck::properties
