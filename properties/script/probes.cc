#include <fmt/format.h>
#include <rankcheck/harness/search/completes.h>
#include <rankcheck/properties/script/probes.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

const Probe kTamed = {.purpose = "the steps that a loss scaler has skipped"};

bool has_skipped_all(const History& history) {
  const std::vector<Course>& courses = Courses::in(history);
  return std::ranges::any_of(courses, &Course::skipped) &&
         std::ranges::none_of(courses, &Course::steps);
}

}  // namespace

Job job_for(const Trial& trial, const Probe& probe) {
  ScriptCase c = probe.c.value_or(history_of(trial).c);
  if (probe.is_alone) c.world = c.nodes = 1;
  Job job = job_of(c, trial.scope, probe.purpose);
  job.role = Role::kProbe;
  job.is_aside = probe.is_aside;
  job.is_optional = probe.is_aside || probe.is_optional;
  if (!job.launch) return job;
  if (probe.is_alone)
    std::ranges::copy(trial.scope.one_process_with, std::back_inserter(job.launch->arguments));
  job.launch->interventions = probe.own;
  if (probe.change) probe.change(*job.launch);
  if (probe.is_aside) {
    if (probe.steps) job.launch->max_steps = probe.steps;
    return job;
  }
  if (probe.steps)
    job.launch->max_steps = std::min(*probe.steps, trial.scope.max_steps.value_or(INT64_MAX));
  Names sorts = probe.on_all;
  if (has_skipped_all(history_of(trial))) sorts.emplace_back("tame");
  for (int64_t rank = 0; rank < c.world; ++rank) {
    for (const std::string& sort : sorts) job.launch->interventions.push_back({sort, rank});
  }
  if (probe.flipped) job.launch->interventions.push_back({"flip", *probe.flipped});
  return job;
}

const Run* run_of(const Trial& trial, const Probe& probe) {
  const auto found = std::ranges::find(trial.observation, probe.purpose,
                                       [](const Run& run) { return History::of(run).purpose; });
  return found == trial.observation.end() ? nullptr : &*found;
}

Outcome ending_of(const Run& run) { return completes({.launch = Launch()}, run).outcome; }

std::string how_it_broke(const Run& run) {
  if (run.ranks.empty()) return kLeftOut;
  if (!run.culprit)
    return !run.was_cut && (run.any(Ending::kHung) || run.any(Ending::kWaiting)) ? "hung" : "";
  const RankRecord& rank = run.ranks[*run.culprit];
  std::string detail = rank.detail;
  std::ranges::replace(detail, '\n', ' ');
  detail = excerpt(detail, 160);
  return fmt::format("{}{}{}{}{}", describe_ending(rank), rank.where.empty() ? "" : " at ",
                     rank.where, detail.empty() ? "" : ": ", detail);
}

const History& training_in(const Trial& trial) {
  const Run* tamed = run_of(trial, kTamed);
  return tamed != nullptr ? History::of(*tamed) : history_of(trial);
}

std::optional<Outcome> lack_of_training(const History& history) {
  const std::vector<Course>& courses = Courses::in(history);
  const auto trained = std::ranges::count_if(courses, &Course::has_trained);
  if (trained == 0) {
    return Outcome::inapplicable(
        "the script trained nothing; give it the arguments, after --, with which it does");
  }
  if (std::ranges::none_of(courses, &Course::steps) && !has_skipped_all(history)) {
    return Outcome{Outcome::kUnknown,
                   "the script's weights changed, but rankcheck recognised no step\nIt finds a "
                   "step by a torch.optim optimizer, or by weights that can be read between two "
                   "backward passes."};
  }
  if (trained == 1) return Outcome::inapplicable("only one rank trained; try it on more ranks");
  return std::nullopt;
}

Jobs probes_for(const Trial& trial, Inquiry (*inquire)(const Trial&)) {
  const Run* plain = trial.last(Role::kCase);
  if (plain == nullptr) return {};
  const Job& job = trial.jobs[plain - trial.observation.data()];
  if (completes(job, *plain).outcome.state != Outcome::kHolds) return {};
  if (has_skipped_all(History::of(*plain)) && run_of(trial, kTamed) == nullptr)
    return {job_for(trial, kTamed)};
  const std::optional<Probe> next = inquire(trial).next;
  if (!next || (next->is_alone && !can_run_alone(trial.scope))) return {};
  return {job_for(trial, *next)};
}

}  // namespace rankcheck::properties::script
