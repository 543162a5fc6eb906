#include <fmt/format.h>
#include <rankcheck/harness/search/counts.h>

namespace rankcheck::harness {
namespace {

constexpr size_t kMaxWarnings = 8;

}  // namespace

Counts::Counts(const Kind& kind) : properties_(kind.properties.size()) {}

void Counts::count(const CaseResult& result, bool again) {
  ++(result.mode == Mode::kSim ? sim_ : real_);
  distinct_ += again ? 0 : 1;
  refused_ += !again && result.breakdown == Breakdown::kRefused ? 1 : 0;
  if (!result.unmodelled.empty()) unmodelled_.insert(result.unmodelled);
  for (size_t property = 0; property < properties_.size(); ++property) {
    const Outcome& outcome = result.outcomes[property];
    OfProperty& counts = properties_[property];
    if (outcome.state == Outcome::kSkipped) {
      if (counts.skipped.empty()) counts.skipped = outcome.message;
      if (counts.reason.empty()) counts.reason = outcome.reason;
    } else if (outcome.state == Outcome::kUnknown) {
      if (counts.unknown.empty()) counts.unknown = outcome.message;
    } else {
      counts.applied += again ? 0 : 1;
      counts.broken += outcome.state == Outcome::kBroken ? 1 : 0;
    }
    if (outcome.state == Outcome::kWarns && warnings_.size() < kMaxWarnings)
      warnings_.insert(outcome.message);
  }
}

void Counts::write_totals(Report& report) const {
  report.cases = distinct_;
  report.sim_cases = sim_;
  report.real_cases = real_;
  report.warnings.insert(report.warnings.end(), warnings_.begin(), warnings_.end());
  if (refused_ > 0) {
    report.notes.push_back(fmt::format("It refused {} of {}, which were skipped.", refused_,
                                       counted(distinct_, "case")));
  }
  for (const std::string& what : unmodelled_) {
    report.notes.push_back(fmt::format("sim does not model {}, so such cases ran on Gloo.", what));
  }
}

}  // namespace rankcheck::harness
