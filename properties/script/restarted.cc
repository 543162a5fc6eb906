#include <fmt/format.h>
#include <rankcheck/properties/script/combining.h>
#include <rankcheck/properties/script/restarted.h>
#include <rankcheck/properties/script/restarts.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr const char* kRestartTag = "after a restart ";

// The runs of restarts.h all take snapshots.
bool is_probe_of_restart(const Job& job) {
  return job.launch && job.launch->restarts > 0 && !job.launch->takes_snapshots;
}

void start_like(const Launch& restart, const Names& more_arguments, Job& job) {
  job.is_optional = false;
  job.question += ", after a restart";
  if (!job.launch) return;
  Launch& launch = *job.launch;
  launch.disks = restart.disks;
  launch.restarts = restart.restarts;
  launch.arguments.insert(launch.arguments.end(), more_arguments.begin(), more_arguments.end());
  if (restart.max_steps)
    launch.max_steps = std::min(*restart.max_steps, launch.max_steps.value_or(INT64_MAX));
}

// So that no probe is spent on what an earlier run of the trial has settled.
void take_over(const Trial& trial, Learnt& learnt) {
  learnt.probed_races = probed_races(trial);
  learnt.does_combine |= has_probed_combining(trial);
}

}  // namespace

Excerpt::Excerpt(const Trial& whole) : scope_(whole.scope), c_(whole.c) {
  for (size_t place = 0; place < whole.observation.size(); ++place) {
    if (!is_probe_of_restart(whole.jobs[place]) &&
        History::of(whole.observation[place]).c.event == 0)
      add(whole, place);
  }
}

Excerpt::Excerpt(const Trial& whole, size_t restart, const Learnt& learnt)
    : scope_(whole.scope), c_(whole.c) {
  scope_.learnt = learnt;
  add(whole, restart);
  jobs_[0].role = Role::kCase;
  const auto disks_of = [](const Job& job) { return job.launch ? job.launch->disks : Disks(); };
  for (size_t place = restart; place < whole.observation.size(); ++place) {
    const Job& job = whole.jobs[place];
    if (is_probe_of_restart(job) && disks_of(job) == disks_of(jobs_[0])) add(whole, place);
  }
}

void Excerpt::add(const Trial& whole, size_t place) {
  jobs_.push_back(whole.jobs[place]);
  observation_.push_back(whole.observation[place]);
  places_.push_back(place);
}

Outcome Excerpt::in_whole(Outcome outcome) const {
  if (outcome.run) outcome.run = places_.at(*outcome.run);
  return outcome;
}

AfterRestarts judge_restarts(const Trial& whole, const std::vector<ScriptProperty>& properties) {
  const Excerpt own(whole);
  const Trial plain = own.trial();
  const Run* run = plain.last(Role::kCase);
  if (run == nullptr || ending_of(*run).state != Outcome::kHolds ||
      contains(whole.scope.contract.list(kUnchecked), kResumes) || !Restarts::are_due(whole))
    return {};
  std::vector<const ScriptProperty*> open;
  for (const ScriptProperty& each : properties) {
    if (each.judges_restarts && !contains(whole.scope.unchecked, each.info.name) &&
        each.judge(plain).state != Outcome::kBroken)
      open.push_back(&each);
  }
  std::vector<Restart> restarts;
  try {
    if (!open.empty()) restarts = Restarts(plain).whole();
  } catch (const Wanted& wanted) {
    return {{job_for(plain, wanted.probe)}};
  } catch (const Unjudged&) {
    return {};
  }
  AfterRestarts all;
  Learnt learnt = Learnt::in(whole.scope);
  take_over(plain, learnt);
  for (const Restart& restart : restarts) {
    // What follows from a lost state is no fault of its own.
    if (restart.continuity.has_failure() && !restart.has_broken_down()) continue;
    const size_t place =
        own.in_whole({.run = restart.run - plain.observation.data()}).run.value_or(0);
    const Excerpt excerpt(whole, place, learnt);
    const Trial trial = excerpt.trial();
    for (const ScriptProperty* property : open) {
      if (all.failures.contains(property->info.name)) continue;
      if (property->probes != nullptr) all.next = property->probes(trial);
      for (Job& job : all.next)
        start_like(trial.jobs[0].launch.value_or(Launch()), whole.scope.resume_with, job);
      if (!all.next.empty()) return all;
      Outcome outcome = excerpt.in_whole(property->judge(trial));
      if (outcome.state != Outcome::kBroken) continue;
      outcome.message = fmt::format("after {}, {}", restart.name(), outcome.message);
      outcome.tag.insert(0, kRestartTag);
      outcome.run = outcome.run.value_or(place);
      outcome.direct_case = nullptr;
      all.failures.emplace(property->info.name, std::move(outcome));
    }
    take_over(trial, learnt);
  }
  return all;
}

bool is_after_restart(const Outcome& outcome) { return outcome.tag.starts_with(kRestartTag); }

}  // namespace rankcheck::properties::script
