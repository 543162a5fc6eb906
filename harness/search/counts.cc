#include <fmt/format.h>
#include <rankcheck/harness/model/fixture.h>
#include <rankcheck/harness/search/completes.h>
#include <rankcheck/harness/search/counts.h>

namespace rankcheck::harness {
namespace {

constexpr size_t kMaxWarnings = 8;

Finding explain(const Fault& fault, const Kind& kind, const std::vector<PropertyInfo>& properties) {
  const CaseResult& smallest = fault.smallest;
  const Outcome& outcome = smallest.outcomes[fault.signature.property];
  Finding finding{.counterexample = smallest.data,
                  .summary = kind.describe(smallest.data),
                  .evidence = outcome.evidence,
                  .on_gloo = fault.on_gloo,
                  .flaky = fault.flaky,
                  .found_after = fault.found_after};
  for (const RankRecord& rank : smallest.observation.back().ranks) {
    finding.ranks.push_back({describe_ending(rank), rank.where, rank.calls});
  }
  if (fault.early_read) {
    finding.hints.emplace_back(
        "An async result is read before its wait. Until then, sim fills it with NaN or -1.");
  }
  if (fault.flaky) {
    finding.hints.emplace_back(
        "Flaky: fresh processes did not repeat this. It depends on earlier "
        "calls or on chance, so it was not shrunk.");
  }
  for (const Trait& trait : fault.traits) {
    if (!trait.hint.empty() && !fault.flaky) finding.hints.push_back(trait.hint);
  }
  for (const auto& [signature, headline] : fault.also) {
    const std::string& name = properties[signature.property].name;
    if (signature.property != fault.signature.property) finding.also.emplace(name, headline);
  }
  return finding;
}

// Failures that need earlier cases are what a solid fault leaves behind, if there is one.
std::vector<const Fault*> worth_reporting(const std::vector<Fault>& faults) {
  std::vector<const Fault*> kept;
  for (const Fault& fault : faults) {
    if (!fault.flaky) kept.push_back(&fault);
  }
  if (std::ranges::any_of(kept, &Fault::certain)) return kept;
  auto flaky =
      std::ranges::find_if(faults, [](const Fault& each) { return each.flaky && each.certain; });
  if (flaky == faults.end()) flaky = std::ranges::find_if(faults, &Fault::flaky);
  if (flaky != faults.end()) kept.push_back(&*flaky);
  return kept;
}

}  // namespace

Tally::Tally(const Kind& kind)
    : kind_(kind), properties_(all_properties(kind)), counts_(properties_.size()) {}

void Tally::count(const CaseResult& result, bool again) {
  ++(result.mode == Mode::kSim ? sim_ : gloo_);
  distinct_ += again ? 0 : 1;
  if (!result.unmodelled.empty()) unmodelled_.insert(result.unmodelled);
  for (size_t property = 0; property < counts_.size(); ++property) {
    const Outcome& outcome = result.outcomes[property];
    Counts& counts = counts_[property];
    if (outcome.state == Outcome::kSkipped) {
      if (counts.skipped.empty()) counts.skipped = outcome.message;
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

void Tally::conclude(const std::vector<Fault>& faults, const Scope& scope,
                     const CheckOptions& options, Report& report) const {
  report.cases = distinct_;
  report.sim_cases = sim_;
  report.real_cases = gloo_;
  report.warnings.insert(report.warnings.end(), warnings_.begin(), warnings_.end());
  for (const std::string& what : unmodelled_) {
    report.notes.push_back(fmt::format("sim does not model {}, so such cases ran on Gloo.", what));
  }
  const std::vector<const Fault*> reported = worth_reporting(faults);
  for (size_t property = 0; property < counts_.size(); ++property) {
    const Counts& counts = counts_[property];
    PropertyReport entry{properties_[property].name, Verdict::kPass, counts.applied};
    const size_t before = report.properties.size();
    for (const Fault* fault : reported) {
      if (fault->signature.property != property) continue;
      entry.verdict = fault->certain ? Verdict::kFail : Verdict::kInconclusive;
      entry.message = fault->smallest.outcomes[property].message;
      entry.finding = explain(*fault, kind_, properties_);
      try {
        if (!options.fixtures.empty()) {
          // Spelled out first, so that a saved case that fails again keeps its name.
          const Json data = kind_.spell_out(fault->smallest.data, scope);
          entry.finding->fixture = save_counterexample(options.fixtures, kind_, scope, data,
                                                       entry.name, properties_[property].promise);
        }
      } catch (const UsageError& error) {
        report.warnings.push_back(
            fmt::format("The counterexample was not saved: {}", error.what()));
      }
      report.properties.push_back(entry);
    }
    if (report.properties.size() > before) continue;
    if (counts.broken > 0) {
      entry.verdict = reported.empty() ? Verdict::kInconclusive : Verdict::kSkipped;
      entry.message = reported.empty()
                          ? "it broke, but the search stopped before the cause was found"
                          : "broken by a fault that is reported under another property";
    } else if (!counts.unknown.empty() || (counts.applied == 0 && !counts.skipped.empty())) {
      entry.verdict = Verdict::kInconclusive;
      entry.message = counts.unknown.empty() ? counts.skipped : counts.unknown;
    } else if (counts.applied == 0) {
      entry.verdict = Verdict::kSkipped;
    }
    report.properties.push_back(entry);
  }
  const auto any = [&](Verdict verdict) {
    return std::ranges::count(report.properties, verdict, &PropertyReport::verdict);
  };
  // `completes` alone says too little to pass on.
  const bool is_sure =
      any(Verdict::kInconclusive) == 0 && any(Verdict::kPass) > 1 && report.stopped.empty();
  report.verdict = any(Verdict::kFail) > 0 ? Verdict::kFail
                   : is_sure               ? Verdict::kPass
                                           : Verdict::kInconclusive;
}

}  // namespace rankcheck::harness
