#include <fmt/format.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/harness/search/check.h>
#include <rankcheck/harness/search/pipeline.h>

#include <random>

namespace rankcheck::harness {

Modes modes_named(const std::string& group) {
  require_choice("group", group, {"sim", "gloo", "both"});
  return group == "sim" ? Modes::kSim : group == "gloo" ? Modes::kReal : Modes::kBoth;
}

Json fixed_fields(const std::map<std::string, std::string>& words) {
  Json fixed = Json::object();
  for (const auto& [field, text] : words)
    fixed[field] = Json::accept(text) ? parse_json(text) : Json(text);
  return fixed;
}

uint64_t fresh_seed() { return std::random_device()() % 1000000; }

void require_valid(const CheckOptions& options) {
  memory_limit(1);
  cases_at_once();
  if (options.cases && *options.cases < 1) throw UsageError("a check needs at least one case");
  if (const double budget = options.budget.value_or(1); !(budget > 0 && budget <= 1e7))
    throw UsageError("the budget must be more than 0 and at most ten million seconds");
  if (!(options.timeout > 0 && options.timeout <= 1e6)) {
    throw UsageError("the time-out must be more than 0 and at most a million seconds");
  }
}

CheckOptions replaying(const Kind& kind, const SavedCase& saved, CheckOptions options) {
  try {
    const Contract valid(kind.contract_keys, saved.contract);
    options.first = {kind.read(saved.data).data};
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("case '{}': {}", excerpt(saved.id), error.what()));
  }
  options.contract.insert(saved.contract.begin(), saved.contract.end());
  options.fixtures.clear();
  return options;
}

}  // namespace rankcheck::harness
