#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/search/completes.h>

namespace rankcheck::harness {

std::string describe_ending(const RankRecord& rank) {
  switch (rank.ending) {
    case Ending::kReturned:
      return "returned";
    case Ending::kRaised:
      return "raised " + rank.error;
    case Ending::kCrashed:
      return "crashed: " + rank.error;
    case Ending::kHung:
      return rank.trail && !rank.detail.empty() ? rank.detail : "hangs";
    case Ending::kWaiting:
      return rank.detail.empty() ? "waits in a collective" : "waits in " + rank.detail;
  }
  return "";
}

Outcome blinded(const std::string& cause) {
  return {Outcome::kUnknown,
          "rankcheck could not see this, which is its own fault and not the subject's\n" + cause};
}

Completion completes(const Job& job, const Run& run) {
  // Two runs break it in the same way if they have the same breakdown and the same `particulars`.
  const auto broken = [](Breakdown breakdown, std::string message,
                         const std::string& particulars = "") {
    return Completion{
        breakdown, Outcome::broken(std::move(message),
                                   fmt::format("{} {}", static_cast<int>(breakdown), particulars))};
  };
  if (const auto cause = run.blind.find(kWholeRun); cause != run.blind.end())
    return {Breakdown::kNone, blinded(cause->second)};
  if (!run.unpretended.empty()) {
    return {Breakdown::kNone,
            {Outcome::kUnknown,
             fmt::format("this needs a real GPU, and cannot be pretended\n{}\nA function in "
                         "rankcheck_stand_ins.py can take a kernel's place; see docs/gpus.md.",
                         fmt::join(run.unpretended, "\n"))}};
  }
  const auto drops = [](const RankRecord& rank) { return rank.result.contains("dropped"); };
  if (job.may_drop && std::ranges::any_of(run.ranks, drops))
    return {Breakdown::kRefused, Outcome::skipped("assume has dropped every case")};
  if (run.culprit && (!job.may_raise || run.any(Ending::kCrashed))) {
    auto index = static_cast<size_t>(*run.culprit);
    while (job.may_raise && run.ranks[index].ending != Ending::kCrashed) {
      index = (index + 1) % run.ranks.size();
    }
    const RankRecord& rank = run.ranks[index];
    const std::string message = fmt::format("rank {} {}{}{}", index, describe_ending(rank),
                                            rank.detail.empty() ? "" : "\n", rank.detail);
    return rank.ending == Ending::kRaised
               ? broken(Breakdown::kRaised, message, rank.error + " " + rank.where)
               : broken(Breakdown::kCrashed, message);
  }
  if (run.expired) {
    return broken(Breakdown::kRaised,
                  fmt::format("rank {} waited for longer than the script's own time-out of {} s\n"
                              "Usually mended by a longer timeout=, or by sharing the slow work "
                              "among the ranks.",
                              run.expired->first, run.expired->second),
                  "expired");
  }
  if (const auto& command = run.command) {
    const std::string ending =
        command->ending == Ending::kCrashed ? "ended with " + command->error
        : command->ending == Ending::kHung
            ? fmt::format("made no progress for {} s once its ranks had ended", run.timeout)
            : describe_ending(*command);
    return broken(command->ending == Ending::kHung ? Breakdown::kTimeout : Breakdown::kRaised,
                  fmt::format("the command {}{}{}{}", ending, command->where.empty() ? "" : ", at ",
                              command->where, command->detail),
                  "command " + command->error);
  }
  // Calls that only lack a rank might have met in the steps that were not run.
  if (run.was_cut && (!run.mismatch || run.mismatch->sort == Mismatch::kAbsent ||
                      run.mismatch->sort == Mismatch::kCycle)) {
    return {};
  }
  if (run.mismatch) {
    return broken(Breakdown::kMismatch, run.mismatch->message,
                  fmt::format("{}{}", static_cast<int>(run.mismatch->sort), run.mismatch->rule));
  }
  const auto hung = std::ranges::find(run.ranks, Ending::kHung, &RankRecord::ending);
  if (!run.absence.empty() && hung != run.ranks.end())
    return broken(Breakdown::kTimeout, "the ranks never meet\n" + run.absence, "absence");
  if (job.launch && (hung != run.ranks.end() || run.any(Ending::kWaiting))) {
    return broken(Breakdown::kTimeout,
                  fmt::format("no rank made any progress for {} s\nIf it only waits or sleeps for "
                              "that long, raise --timeout.",
                              run.timeout));
  }
  if (hung != run.ranks.end()) {
    return broken(Breakdown::kTimeout, fmt::format("rank {} did not finish within {} s",
                                                   hung - run.ranks.begin(), run.timeout));
  }
  if (run.any(Ending::kWaiting)) {
    return broken(
        Breakdown::kTimeout,
        fmt::format("the ranks were still calling collectives, or waiting for them, after {} s",
                    run.timeout));
  }
  const auto refuses = [](const RankRecord& rank) { return rank.result.contains("refused"); };
  const auto refusing = job.may_refuse ? std::ranges::find_if(run.ranks, refuses) : run.ranks.end();
  if (refusing == run.ranks.end()) return {};
  const auto accepting = std::ranges::find_if_not(run.ranks, refuses);
  if (accepting == run.ranks.end()) return {Breakdown::kRefused, Outcome::skipped()};
  return broken(Breakdown::kRaised,
                fmt::format("rank {} refuses the set-up, and rank {} does not",
                            refusing - run.ranks.begin(), accepting - run.ranks.begin()));
}

std::string describe_obstacles(Job job, const Run& run) {
  job.may_raise = false;
  std::string ending = completes(job, run).outcome.message;
  std::string where;
  if (run.culprit) {
    where = run.ranks[*run.culprit].where;
  } else {
    // The advice below the headline, such as a longer time-out, would mislead here.
    ending.resize(std::min(ending.find('\n'), ending.size()));
    const auto hung = std::ranges::find(run.ranks, Ending::kHung, &RankRecord::ending);
    if (hung != run.ranks.end()) where = hung->where;
  }
  return fmt::format(
      "failed after rankcheck had denied it something, which may be the cause.\n{}\nThen{} {}",
      fmt::join(run.obstacles, "\n"), where.empty() ? "" : ", at " + where + ",", ending);
}

}  // namespace rankcheck::harness
