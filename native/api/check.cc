#include <fmt/format.h>
#include <rankcheck/properties/run.h>

#include <ostream>
#include <random>

namespace rankcheck {

std::ostream& operator<<(std::ostream& out, const Result& result) { return out << result.text; }

namespace properties {

using namespace harness;

CheckOptions check_options(const Options& options) {
  require_choice("group", options.group, {"sim", "gloo", "both"});
  CheckOptions settled{.contract = options.contract,
                       .groups = options.group == "sim"    ? Modes::kSim
                                 : options.group == "gloo" ? Modes::kReal
                                                           : Modes::kBoth,
                       .cases = options.cases,
                       .max_world = options.max_world,
                       .seed = options.seed.value_or(std::random_device()() % 1000000),
                       .timeout = options.timeout,
                       .fixtures = options.fixtures};
  for (const auto& [field, text] : options.fix) {
    settled.fixed[field] = Json::accept(text) ? parse_json(text) : Json(text);
  }
  return settled;
}

CheckOptions replaying(const Kind& kind, const SavedCase& saved, CheckOptions options) {
  try {
    const Contract valid(kind.contract_keys(), saved.contract);
    options.first = {kind.read(saved.data)};
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("case '{}': {}", excerpt(saved.id), error.what()));
  }
  options.contract.insert(saved.contract.begin(), saved.contract.end());
  options.fixtures.clear();
  return options;
}

Result check_native(const Kind& kind, NativeSubject subject, const Options& options) {
  const Subject named{options.name, std::move(subject)};
  const CheckOptions settled = check_options(options);
  std::vector<Report> reports;
  if (options.replay.empty()) {
    reports.push_back(check(kind, named, settled));
  } else {
    const Fixture fixture = read_fixture(options.replay);
    if (fixture.kind != kind.name()) {
      throw UsageError(
          fmt::format("{} is of the kind {}, not {}", options.replay, fixture.kind, kind.name()));
    }
    for (const SavedCase& saved : fixture.cases) {
      reports.push_back(replay(kind, named, replaying(kind, saved, settled)));
    }
  }
  Result result{name_of(overall(reports)), "", to_readable_text(to_json(reports, settled.seed))};
  for (const Report& report : reports) result.text += render_text(report, false);
  return result;
}

}  // namespace properties
}  // namespace rankcheck
