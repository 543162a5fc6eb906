#include <fmt/format.h>
#include <rankcheck/harness/model/report.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/harness/ranks/scripts/survey.h>
#include <rankcheck/harness/search/completes.h>
#include <rankcheck/properties/script/passes.h>
#include <rankcheck/properties/script/probes.h>

namespace rankcheck::properties::script {

using namespace harness;

Jobs probe_memory(const Trial& trial) {
  if (!trial.observation.back().out_of_memory || trial.jobs.back().tasks.size() <= 2 ||
      set_ranks(trial.scope) > 0)
    return {};
  Job job = job_of({.world = 2}, trial.scope);
  job.role = Role::kProbe;
  return {job};
}

std::string lack_of_memory(const Trial& trial) {
  if (std::ranges::none_of(trial.observation, &Run::out_of_memory)) return "";
  const int64_t limit = launch_memory_limit();
  const std::string lack = fmt::format(
      "{} does not fit: on {} it needs more than the {} MiB that it may take here",
      trial.scope.subject.value("name", ""), counted(trial.c.world, "rank"), limit >> 20);
  const Run& two = trial.observation.back();
  if (const int64_t most =
          std::min(limit / std::max<int64_t>(1, two.peak_bytes), set_ranks(trial.scope) - 1);
      most >= 2) {
    return fmt::format("{}. A rank takes {} MiB or more. {}", lack, two.peak_bytes >> 20,
                       advice_to_shrink(trial.scope.described("layout").at("flag"),
                                        trial.c.as<ScriptCase>().nodes, most));
  }
  if (two.out_of_memory || trial.c.world <= 2)
    return lack + ", and no world size of 2 or more would fit. Give it a smaller model or batch.";
  const int64_t most =
      std::clamp<int64_t>(limit / std::max<int64_t>(1, two.peak_bytes), 2, trial.c.world - 1);
  return fmt::format(
      "{}. A rank takes about {} MiB, so the largest world size that would fit is {}.", lack,
      two.peak_bytes >> 20, most);
}

Jobs probe_error(const Trial& trial) {
  const Run* run = trial.last(Role::kCase);
  if (run == nullptr || trial.c.world == 1 || run_of(trial, kOnOneProcess) != nullptr ||
      !can_run_alone(trial.scope) || contains(trial.scope.unchecked, kCompletes))
    return {};
  const auto is_alike = [&](const RankRecord& rank) {
    return rank.ending == Ending::kRaised && rank.error == run->ranks[0].error &&
           rank.where == run->ranks[0].where;
  };
  const Learnt& learnt = Learnt::in(trial.scope);
  if (!std::ranges::all_of(run->ranks, is_alike) ||
      (!refusal_in(*run).empty() && (learnt.has_started || !learnt.refusals.empty())))
    return {};
  Probe probe = kOnOneProcess;
  // It takes that many more steps for the same data.
  probe.steps = (History::of(*run).steps(0) + 1) * trial.c.world;
  return {job_for(trial, probe)};
}

std::string error_on_one_process(const Trial& trial) {
  const Run* plain = trial.last(Role::kCase);
  const Run* run = run_of(trial, kOnOneProcess);
  if (plain == nullptr || run == nullptr || !plain->culprit) return "";
  const RankRecord& alone = run->ranks[0];
  if (alone.ending == Ending::kReturned)
    return "One process does not raise this, so it takes several ranks.";
  if (alone.error == plain->ranks[0].error && alone.where == plain->ranks[0].where)
    return "One process raises this too, so it is no matter of ranks.";
  return fmt::format("One process fails in another way: it {}{}{}.", describe_ending(alone),
                     alone.where.empty() ? "" : ", at ", alone.where);
}

std::string refusal_in(const Run& run) {
  const std::vector<Ended>& endings = History::of(run).endings;
  const RankRecord& first = run.ranks[0];
  for (size_t index = 0; index < run.ranks.size(); ++index) {
    const RankRecord& rank = run.ranks[index];
    if (rank.ending != Ending::kRaised || rank.error != first.error || rank.where != first.where ||
        endings[index].has_called)
      return "";
  }
  std::string output = first.trail && first.error == "SystemExit" ? first.trail->output : "";
  output.erase(output.find_last_not_of(" \r\n") + 1);
  return fmt::format("{}{}{}{}{}{}{}", first.error, first.detail.empty() ? "" : ": ", first.detail,
                     first.where.empty() ? "" : ", at ", first.where, output.empty() ? "" : "\n",
                     output);
}

std::string refusal_in_full(const Trial& trial) {
  const Run& run = *trial.last(Role::kCase);
  std::string words = refusal_in(run);
  for (const std::string& more :
       {run.ranks[0].trail.value_or(Trail()).traceback, error_on_one_process(trial)}) {
    if (!more.empty()) words += "\n" + more;
  }
  return words;
}

Names account_for_refusals(const Scope& scope) {
  const Learnt& learnt = Learnt::in(scope);
  if (!learnt.has_started && !learnt.refusals.empty()) {
    throw UsageError(fmt::format("{} fails on every rank before its first collective: {}",
                                 scope.subject.value("name", ""), learnt.first_refusal));
  }
  Names warnings;
  for (const auto& [world, error] : learnt.refusals) {
    warnings.push_back(
        fmt::format("On {} it stops before its first collective, so that was skipped.\n{}",
                    counted(world, "rank"), error));
  }
  return warnings;
}

Names hints_at_mismatch(const Run& run) {
  if (!run.mismatch || run.culprit) return {};
  if (std::string uneven = History::of(run).get<Passes>().uneven(); !uneven.empty())
    return {std::move(uneven),
            "Usually mended by a DistributedSampler, which pads, or by DDP's join()."};
  return {
      "Every rank must make the same collectives in the same order, and DDP's forward and backward "
      "make some.\nUsually mended by taking the branch on all ranks, after an all_reduce of what "
      "decides it."};
}

}  // namespace rankcheck::properties::script
