#include <fmt/format.h>
#include <rankcheck/harness/search/counts.h>
#include <rankcheck/harness/sim/rules.h>

namespace rankcheck::harness {
namespace {

Finding explain(const Fault& fault, const CaseRunner& runner,
                const std::vector<PropertyInfo>& properties) {
  const Kind& kind = runner.kind();
  const CaseResult& smallest = fault.smallest;
  const Outcome& outcome = smallest.outcomes[fault.signature.property];
  Explanation own = kind.explain(smallest.trial(runner.scope()));
  Finding finding{.counterexample = smallest.c.data,
                  .summary = kind.describe(smallest.c),
                  .listing = std::move(own.listing),
                  .evidence = outcome.evidence,
                  .on_gloo = fault.on_gloo,
                  .found_on_real_ranks = smallest.mode == Mode::kReal,
                  .flaky = fault.flaky,
                  .found_after = fault.found_after};
  const Run& run = smallest.shown();
  for (const RankRecord& rank : run.ranks) {
    finding.ranks.push_back({describe_ending(rank), rank.where, rank.calls, rank.trail});
  }
  if (const std::string rule = run.nccl_rule(); !rule.empty() && fault.signature.property == 0)
    finding.hints.push_back(cite(rule_named(rule)));
  for (const auto& [id, story] : run.cautions) {
    if (rule_named(id).only_warns && !runner.scope().described("pretended").empty())
      finding.hints.push_back(cite(rule_named(id)));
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
    if (!trait.hint.empty() && !fault.flaky && !contains(finding.hints, trait.hint))
      finding.hints.push_back(trait.hint);
  }
  if (fault.signature.property == 0 && !fault.flaky)
    std::ranges::move(own.hints, std::back_inserter(finding.hints));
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

// For a property that no fault is reported under.
PropertyReport without_fault(const std::string& name, const Counts::OfProperty& counts,
                             bool any_fault, bool was_stopped, bool completes) {
  const auto entry = [&](Status status, const std::string& message = "") {
    return PropertyReport{name, status, counts.applied, message};
  };
  if (counts.broken > 0) {
    return any_fault ? entry(Status::kConsequence,
                             "broken by a fault that is reported under another property")
                     : entry(Status::kInDoubt,
                             "it broke, but the search stopped before the cause was found");
  }
  if (!counts.unknown.empty()) return entry(Status::kInDoubt, counts.unknown);
  if (counts.applied > 0) return entry(Status::kHeld);
  if (!counts.skipped.empty()) return entry(Status::kInDoubt, counts.skipped);
  if (!counts.reason.empty()) return entry(Status::kSkipped, counts.reason);
  if (was_stopped && !any_fault)
    return entry(Status::kSkipped, "the search ended first; let it run to its end");
  if (!any_fault && !completes) return entry(Status::kSkipped, "no case got far enough");
  return entry(Status::kSkipped,
               any_fault
                   ? "no case got far enough; mend the failure first"
                   : "none of the cases had a use for it; try more, with fewer fields pinned");
}

}  // namespace

void write_properties(const Counts& counts, const std::vector<Fault>& faults,
                      const CaseRunner& runner, const std::filesystem::path& fixtures,
                      Report& report) {
  const Kind& kind = runner.kind();
  const std::vector<PropertyInfo>& properties = kind.properties;
  const std::vector<const Fault*> reported = worth_reporting(faults);
  // A program's processes have run no earlier case, so its flaky failure is owed to chance.
  for (const Fault& fault : faults) {
    if (!kind.is_program || std::ranges::count(reported, &fault) > 0) continue;
    const size_t index = fault.signature.property;
    report.warnings.push_back(fmt::format("One run also broke {}, and the next did not: {}",
                                          properties[index].name,
                                          fault.smallest.outcomes[index].message));
  }
  for (size_t index = 0; index < properties.size(); ++index) {
    const auto& [name, promise, needs] = properties[index];
    const size_t before = report.properties.size();
    for (const Fault* fault : reported) {
      if (fault->signature.property != index) continue;
      Finding finding = explain(*fault, runner, properties);
      try {
        if (!fixtures.empty()) {
          // Spelled out first, so that a saved case that fails again keeps its name.
          const Json data = kind.spell_out(fault->smallest.c, runner.scope());
          finding.fixture =
              save_counterexample(fixtures, kind, runner.scope(), data, name, promise);
        }
      } catch (const UsageError& error) {
        report.warnings.push_back(
            fmt::format("The counterexample was not saved: {}", error.what()));
      }
      report.properties.push_back({name, fault->certain ? Status::kFailed : Status::kInDoubt,
                                   counts.of(index).applied,
                                   fault->smallest.outcomes[index].message, std::move(finding)});
    }
    if (report.properties.size() == before)
      report.properties.push_back(without_fault(name, counts.of(index), !reported.empty(),
                                                !report.stopped.empty(),
                                                counts.of(0).unknown.empty()));
  }
}

}  // namespace rankcheck::harness
