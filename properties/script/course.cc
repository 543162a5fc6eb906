#include <rankcheck/properties/script/course.h>

namespace rankcheck::properties::script {
namespace {

constexpr size_t kStepsDigested = 256;
constexpr size_t kEarlySteps = 8;

void add_look(Course& course, const Look& look) {
  if (!course.first_look) course.first_look = look;
  course.last_look = look;
  course.looks_to_change += course.has_changed_in_use ? 0 : 1;
  course.communicates |= look.communicates;
  course.is_stage |= look.is_stage;
  for (const auto& [name, weight] : look.weights) {
    Look::Weight& first = course.used.try_emplace(name, weight).first->second;
    first.is_gathered |= weight.is_gathered;
    course.has_changed_in_use |= first.value && weight.value && first.value != weight.value;
  }
}

void add_settled(Course& course, const Settled& step) {
  course.learnt += step.batch ? 1 : 0;
  course.has_inputs |= step.batch && !step.is_by_loss;
  if (step.is_last) course.last_weights = step.weights;
  if (!step.is_taken) return;
  if (course.weights.size() < kStepsDigested) course.weights.push_back(step.weights);
  const auto set = std::ranges::find(step.sets, ParameterSet::kOther, &ParameterSet::sort);
  if (course.early.size() == kEarlySteps || course.first_change || set == step.sets.end()) return;
  Values& values = course.early.emplace_back();
  for (size_t index = 0; index < set->names.size(); ++index) {
    const Digest& value = values[set->names[index]] = set->values[index];
    if (value && set->before[index] && value != set->before[index])
      course.first_change = course.early.size() - 1;
  }
}

}  // namespace

Courses::Courses(History& history) : ranks(history.c.world) {
  history.on<Step>([this](int rank, const Step& step) {
    Course& course = ranks[rank];
    ++(step.is_skipped ? course.skipped : course.steps);
    if (course.where.empty()) course.where = step.where;
  });
  history.on<Look>([this](int rank, const Look& look) { add_look(ranks[rank], look); });
  history.on<Settled>([this](int rank, const Settled& step) { add_settled(ranks[rank], step); });
  history.on<BatchFetched>([this](int rank, const BatchFetched&) { ++ranks[rank].fetched; });
  history.on<Forward>([this](int rank, const Forward& forward) {
    ranks[rank].has_learnt_from_loader |= forward.learns;
  });
  history.on<Saved>(
      [this](int rank, const Saved& saved) { ranks[rank].saves += saved.is_sure ? 1 : 0; });
}

bool did_same_work(const Course& a, const Course& b) {
  const auto are_same = [](const auto& ours, const auto& theirs) {
    return ours.first == theirs.first && ours.second.gradient == theirs.second.gradient;
  };
  return a.first_look && b.first_look && a.first_look->loss == b.first_look->loss &&
         std::ranges::equal(a.first_look->weights, b.first_look->weights, are_same);
}

bool used_same_weights(const Look& a, const Look& b) {
  return std::ranges::equal(a.weights, b.weights, [](const auto& ours, const auto& theirs) {
    const Digest& value = ours.second.value;
    return ours.first == theirs.first &&
           (!value || !theirs.second.value || value == theirs.second.value);
  });
}

}  // namespace rankcheck::properties::script
