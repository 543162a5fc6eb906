#include <fmt/format.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/fixture.h>

namespace rankcheck::harness {
namespace {

// FNV-1a, which unlike std::hash is the same everywhere.
uint32_t fingerprint(std::string_view text) {
  uint32_t hash = 2166136261U;
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 16777619U;
  return hash;
}

SavedCase read_saved_case(const Json& json) {
  const Fields fields(json, {"id", "catches", "contract", "case"});
  if (!fields.at("case").is_object()) throw UsageError("'case' must be an object");
  return {fields.text("id"), fields.text("catches", ""),
          fields.has("contract") ? declarations_from(fields.at("contract")) : Declarations(),
          fields.at("case")};
}

}  // namespace

Fixture parse_fixture(std::string_view text) {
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
  for (const Json& saved : fields.list("cases")) {
    try {
      fixture.cases.push_back(read_saved_case(saved));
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
  }
  return to_readable_text({{"format", kFixtureFormat},
                           {"kind", fixture.kind},
                           {"origin", fixture.origin},
                           {"versions", fixture.versions},
                           {"cases", cases}}) +
         "\n";
}

std::filesystem::path save_counterexample(const std::filesystem::path& folder, const Kind& kind,
                                          const Scope& scope, const Json& data,
                                          const std::string& property, const std::string& promise) {
  const Json contract = scope.contract.to_json();
  const std::string id = fmt::format("{}-{}-{:08x}", kind.name(), property,
                                     fingerprint(to_text(contract) + to_text(data)));
  const std::filesystem::path path = folder / (id + ".json");
  const SavedCase saved{id, fmt::format("A break of {}: {}", property, promise),
                        declarations_from(contract), kind.spell_out(data, scope)};
  write_file(path, format_fixture({kind.name(),
                                   "counterexample",
                                   scope.subject.value("versions", Json::object()),
                                   {saved}}));
  return path;
}

}  // namespace rankcheck::harness
