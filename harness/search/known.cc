#include <fmt/format.h>
#include <rankcheck/harness/search/known.h>

namespace rankcheck::harness {
namespace {

bool mentions(const PropertyReport& property, const std::string& words) {
  return property.message.find(words) != std::string::npos ||
         (property.finding && property.finding->summary.find(words) != std::string::npos);
}

// Whether the search showed this failure at all.
bool claim(const KnownFailure& known, Report& report) {
  bool found = false;
  for (PropertyReport& property : report.properties) {
    if (property.name != known.property) continue;
    if (property.status == Status::kConsequence) return known.matches.empty();
    if (property.status != Status::kFailed || !property.finding) continue;
    Finding& finding = *property.finding;
    if (!mentions(property, known.matches) || (found && known.matches.empty())) continue;
    found = true;
    property.status = Status::kKnown;
    property.known = known.reason;
    if (known.matches.empty()) {
      finding.hints.push_back("So that no other fault can take its place, add: matches = " +
                              to_text(finding.summary));
    }
  }
  return found;
}

void explain_rivals(const KnownFailure& known, Report& report) {
  for (PropertyReport& property : report.properties) {
    if (property.name != known.property || property.status != Status::kFailed || !property.finding)
      continue;
    property.finding->hints.push_back(
        known.matches.empty()
            ? fmt::format("The known failure at {} stands for one fault, and this is another.",
                          known.where)
            : fmt::format("This is not the known failure at {}, which matches {}.", known.where,
                          to_text(known.matches)));
  }
}

// The search folds into one fault all that its cases break, where a second fault could hide.
void fail_unlisted_consequences(const Names& listed, Report& report) {
  for (PropertyReport& property : report.properties) {
    if (property.status != Status::kConsequence || contains(listed, property.name)) continue;
    std::string how = "broken";
    for (const PropertyReport& other : report.properties) {
      if (other.finding && other.finding->also.contains(property.name)) {
        how = other.finding->also.at(property.name);
      }
    }
    property.status = Status::kFailed;
    property.message = fmt::format(
        "{}\nIt breaks in cases that a known failure breaks too, and may be another fault.\n"
        "If it is the same one, add to the known failure: also = [{}]",
        how, to_text(property.name));
  }
}

void report_missing(const KnownFailure& known, Report& report) {
  const auto is_unsettled = [&](const PropertyReport& property) {
    return property.name == known.property && property.status == Status::kInDoubt;
  };
  if (!report.stopped.empty() || std::ranges::any_of(report.properties, is_unsettled)) return;
  const std::string missing =
      fmt::format("the known failure at {} did not happen ({})", known.where, known.reason);
  if (known.flaky) {
    report.warnings.push_back(known.property + ": " + missing);
    return;
  }
  const std::string message =
      missing + "\nIf it is fixed, remove the entry. If a search can miss it, add: flaky = true";
  const auto passed = std::ranges::find_if(report.properties, [&](const PropertyReport& property) {
    return property.name == known.property && property.status == Status::kHeld;
  });
  if (passed == report.properties.end()) {
    report.properties.push_back({known.property, Status::kInDoubt, 0, message});
  } else {
    passed->status = Status::kInDoubt;
    passed->message = message;
  }
}

}  // namespace

void apply_known(const std::vector<KnownFailure>& known, Report& report) {
  if (known.empty()) return;
  std::vector<KnownFailure> ordered = known;
  std::ranges::stable_partition(ordered, [](const auto& each) { return !each.matches.empty(); });
  Names listed;
  std::vector<KnownFailure> missing;
  for (const KnownFailure& each : ordered) {
    if (!claim(each, report)) {
      missing.push_back(each);
      continue;
    }
    listed.push_back(each.property);
    listed.insert(listed.end(), each.also.begin(), each.also.end());
  }
  // A program's faults are all reported apart.
  for (const KnownFailure& each : ordered) {
    for (PropertyReport& property : report.properties) {
      if (!report.is_of_program || property.status != Status::kFailed ||
          !contains(each.also, property.name) || !contains(listed, each.property))
        continue;
      property.status = Status::kKnown;
      property.known = each.reason;
    }
  }
  for (const KnownFailure& each : known) explain_rivals(each, report);
  // Beside a new failure, there is no telling whose consequences they are.
  if (!listed.empty() && report.count(Status::kFailed) == 0)
    fail_unlisted_consequences(listed, report);
  for (const KnownFailure& each : missing) report_missing(each, report);

  if (!listed.empty() && report.count(Status::kFailed) == 0 &&
      (!report.stopped.empty() || !report.judged_results())) {
    report.warnings.emplace_back(
        "The known failure leaves too little checked for a pass. Narrow the contract so that "
        "the search avoids it.");
  }
}

}  // namespace rankcheck::harness
