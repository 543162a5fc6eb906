#include <fmt/format.h>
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
      return "hangs";
    case Ending::kWaiting:
      return rank.detail.empty() ? "waits in a collective" : "waits in " + rank.detail;
  }
  return "";
}

Outcome completes(const Job& job, const Run& run) {
  if (run.culprit && (!job.may_raise || run.any(Ending::kCrashed))) {
    auto index = static_cast<size_t>(*run.culprit);
    while (job.may_raise && run.ranks[index].ending != Ending::kCrashed) {
      index = (index + 1) % run.ranks.size();
    }
    const RankRecord& rank = run.ranks[index];
    const bool raised = rank.ending == Ending::kRaised;
    return Outcome::broken(
        fmt::format("rank {} {}{}{}", index, describe_ending(rank), rank.detail.empty() ? "" : "\n",
                    rank.detail),
        raised ? fmt::format("raised {} {}", rank.error, rank.where) : "crashed");
  }
  if (run.mismatch) return Outcome::broken(run.mismatch->message, "mismatch " + run.mismatch->tag);
  const auto hung = std::ranges::find(run.ranks, Ending::kHung, &RankRecord::ending);
  if (hung != run.ranks.end()) {
    return Outcome::broken(
        fmt::format("rank {} did not finish within {} s", hung - run.ranks.begin(), run.timeout),
        "timeout");
  }
  if (run.any(Ending::kWaiting)) {
    return Outcome::broken(
        fmt::format("the ranks were still calling collectives after {} s", run.timeout), "timeout");
  }
  return Outcome::holds();
}

}  // namespace rankcheck::harness
