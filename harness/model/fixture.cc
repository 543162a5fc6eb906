#include <fmt/format.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/data/json.h>
#include <rankcheck/harness/model/fixture.h>

namespace rankcheck::harness {
namespace {

// FNV-1a, which unlike std::hash is the same everywhere.
uint32_t fingerprint(std::string_view text) {
  uint32_t hash = 2166136261U;
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 16777619U;
  return hash;
}

void read_answer(const Fields& fields, SavedCase& saved) {
  saved.refused = fields.text("refused", "");
  if (fields.has("expected") == !saved.refused.empty()) {
    throw UsageError("it must have either 'expected' or a reason in 'refused'");
  }
  if (!saved.refused.empty()) return;
  saved.expected = fields.list("expected");
  const auto has_results = [](const Json& rank) { return rank.is_object() && !rank.empty(); };
  for (const Json& rank : saved.expected) {
    if (rank.is_null() || has_results(rank)) continue;
    throw UsageError("'expected' must hold an object of results, or null, for each rank, not " +
                     excerpt(to_text(rank), 60));
  }
  if (std::ranges::none_of(saved.expected, has_results)) {
    throw UsageError("'expected' holds no results");
  }
  for (const Json& name : fields.list("by_value")) {
    if (!name.is_string()) throw UsageError("'by_value' must be a list of strings");
    saved.by_value.push_back(name);
  }
}

SavedCase read_saved_case(const Json& json, bool has_answer) {
  Names allowed = {"id", "catches", "contract", "case"};
  if (has_answer) allowed.insert(allowed.end(), {"expected", "by_value", "refused"});
  const Fields fields(json, allowed);
  if (!fields.at("case").is_object()) throw UsageError("'case' must be an object");
  SavedCase saved{
      fields.text("id"), fields.text("catches", ""),
      fields.has("contract") ? declarations_from(fields.at("contract")) : Declarations(),
      fields.at("case")};
  if (saved.id.empty()) throw UsageError("'id' is empty");
  if (has_answer) read_answer(fields, saved);
  return saved;
}

}  // namespace

Fixture parse_fixture(std::string_view text) {
  require_unambiguous(text);
  const Json json = parse_json(text);
  // A newer format may have other fields, so its number is looked at first.
  if (json.is_object() && json.contains("format") && json["format"].is_number() &&
      json["format"] > kFixtureFormat) {
    throw UsageError(
        fmt::format("it has format {}, and this rankcheck reads up to {}; upgrade rankcheck",
                    to_text(json["format"]), kFixtureFormat));
  }
  const Fields fields(json, {"format", "kind", "origin", "versions", "cases"});
  fields.integer("format", 1, kFixtureFormat);
  Fixture fixture{fields.text("kind"),
                  fields.choice("origin", {"counterexample", "golden", "recording"})};
  if (fields.has("versions")) fixture.versions = fields.at("versions");
  if (!fixture.versions.is_object()) throw UsageError("'versions' must be an object");
  std::set<std::string> ids;
  for (const Json& entry : fields.list("cases")) {
    try {
      SavedCase saved = read_saved_case(entry, fixture.origin != "counterexample");
      if (!ids.insert(saved.id).second) {
        throw UsageError(fmt::format("an earlier case has the id '{}' too", excerpt(saved.id)));
      }
      fixture.cases.push_back(std::move(saved));
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("cases[{}]: {}", fixture.cases.size(), error.what()));
    }
  }
  if (fixture.cases.empty()) throw UsageError("it has no cases");
  return fixture;
}

Fixture read_fixture(const std::filesystem::path& path) {
  const std::string text = read_file(path, kMaxFixtureBytes);
  try {
    return parse_fixture(text);
  } catch (const std::bad_alloc&) {
    throw UsageError(path.string() + " is too large a fixture for the memory at hand");
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{} is not a valid fixture: {}", path.string(), error.what()));
  }
}

std::string format_fixture(const Fixture& fixture) {
  Json cases = Json::array();
  for (const SavedCase& saved : fixture.cases) {
    cases.push_back({{"id", saved.id},
                     {"catches", saved.catches},
                     {"contract", saved.contract},
                     {"case", saved.data}});
    if (!saved.by_value.empty()) cases.back()["by_value"] = saved.by_value;
    if (!saved.expected.is_null()) cases.back()["expected"] = saved.expected;
    if (!saved.refused.empty()) cases.back()["refused"] = saved.refused;
  }
  return to_readable_text({{"format", kFixtureFormat},
                           {"kind", fixture.kind},
                           {"origin", fixture.origin},
                           {"versions", fixture.versions},
                           {"cases", cases}}) +
         "\n";
}

std::string case_id(const std::string& prefix, const Json& contract, const Json& data) {
  return fmt::format("{}-{:08x}", prefix, fingerprint(to_text(contract) + to_text(data)));
}

std::filesystem::path save_counterexample(const std::filesystem::path& folder, const Kind& kind,
                                          const Scope& scope, const Json& data,
                                          const std::string& property, const std::string& promise) {
  const Json contract = scope.contract.to_json();
  const std::string id = case_id(kind.name + "-" + property, contract, data);
  const std::filesystem::path path = folder / (id + ".json");
  const SavedCase saved{id, fmt::format("A break of {}: {}", property, promise),
                        declarations_from(contract), data};
  write_file(
      path,
      format_fixture(
          {kind.name, "counterexample", scope.subject.value("versions", Json::object()), {saved}}));
  return path;
}

}  // namespace rankcheck::harness
