#include <fmt/format.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/properties/script/parts.h>
#include <rankcheck/properties/script/passes.h>

namespace rankcheck::properties::script {

using namespace harness;

Jobs probe_memory(const Trial& trial) {
  if (!trial.observation.back().out_of_memory || trial.jobs.back().tasks.size() <= 2) return {};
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
  if (two.out_of_memory || trial.c.world <= 2)
    return lack + ", and no world size of 2 or more would fit. Give it a smaller model or batch.";
  const int64_t most =
      std::clamp<int64_t>(limit / std::max<int64_t>(1, two.peak_bytes), 2, trial.c.world - 1);
  return fmt::format(
      "{}. A rank takes about {} MiB, so the largest world size that would fit is {}.", lack,
      two.peak_bytes >> 20, most);
}

std::string refusal_in(const Run& run) {
  const std::vector<Ended>& endings = History::of(run).endings;
  const RankRecord& first = run.ranks[0];
  // The ranks that a script starts by itself are never started if it fails before.
  for (size_t index = 0; index < (endings[0].is_alone ? 1 : run.ranks.size()); ++index) {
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

Names account_for_refusals(const Scope& scope) {
  const Learnt& learnt = Learnt::in(scope);
  if (!learnt.has_started && !learnt.refusals.empty()) {
    throw UsageError(fmt::format("{} fails on every rank before its first collective: {}",
                                 scope.subject.value("name", ""), learnt.refusals.begin()->second));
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
