#include <rankcheck/harness/search/verdict.h>

namespace rankcheck::harness {

const char* name_of(Verdict verdict) {
  constexpr const char* kNames[] = {"pass", "fail", "inconclusive", "skipped"};
  return kNames[static_cast<int>(verdict)];
}

Verdict verdict_of(Status status) {
  switch (status) {
    case Status::kHeld:
      return Verdict::kPass;
    case Status::kFailed:
    case Status::kKnown:
      return Verdict::kFail;
    case Status::kSkipped:
    case Status::kConsequence:
      return Verdict::kSkipped;
    case Status::kInDoubt:
      break;
  }
  return Verdict::kInconclusive;
}

Verdict verdict_of(const Report& report) {
  if (report.count(Status::kFailed) > 0) return Verdict::kFail;
  const bool is_whole =
      report.error.empty() && report.stopped.empty() && report.count(Status::kInDoubt) == 0;
  return is_whole && report.judged_results() ? Verdict::kPass : Verdict::kInconclusive;
}

Verdict verdict_of(const std::vector<Report>& reports) {
  const auto failed = [](const Report& report) { return verdict_of(report) == Verdict::kFail; };
  if (std::ranges::any_of(reports, failed)) return Verdict::kFail;
  return !reports.empty() && count_passed(reports) == std::ssize(reports) ? Verdict::kPass
                                                                          : Verdict::kInconclusive;
}

int64_t count_passed(const std::vector<Report>& reports) {
  return std::ranges::count_if(
      reports, [](const Report& report) { return verdict_of(report) == Verdict::kPass; });
}

}  // namespace rankcheck::harness
