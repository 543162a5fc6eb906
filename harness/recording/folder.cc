#include <fmt/format.h>
#include <rankcheck/harness/model/recorder.h>
#include <rankcheck/harness/recording/recording.h>
#include <rankcheck/harness/recording/results.h>

namespace rankcheck::harness {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> files_in(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::set<fs::path> files;
  for (const auto& entry : fs::directory_iterator(path, error)) {
    const std::string name = entry.path().filename();
    // Editors and archivers leave hidden files about.
    if (!name.ends_with(".json") || name.starts_with('.')) continue;
    if (entry.is_other()) throw UsageError(entry.path().string() + " is not a plain file");
    files.insert(entry.path());
  }
  if (error) throw UsageError(fmt::format("cannot read {}: {}", path.string(), error.message()));
  return files;
}

void read_case(const Kind& kind, const std::string& origin, SavedCase& saved) {
  const Contract contract(kind.contract_keys, saved.contract);
  for (auto& [key, value] : saved.contract) value = contract[key];
  if (origin == "golden" && !saved.refused.empty()) {
    recorder_of(kind).refusal_job(saved.data);
    return;
  }
  saved.data = kind.read(saved.data).data;
  if (!saved.expected.is_null()) read_expected(kind, saved);
}

}  // namespace

std::vector<Fixture> read_fixtures(const fs::path& path, const Kind& kind, const Names& all_kinds) {
  std::vector<Fixture> fixtures;
  for (const fs::path& file : files_in(path)) {
    Fixture fixture = read_fixture(file);
    std::string place;
    try {
      require_choice("kind", fixture.kind, all_kinds);
      if (fixture.kind != kind.name) continue;
      for (size_t index = 0; index < fixture.cases.size(); ++index) {
        place = fmt::format("cases[{}] ({}): ", index, excerpt(fixture.cases[index].id, 60));
        read_case(kind, fixture.origin, fixture.cases[index]);
      }
    } catch (const UsageError& error) {
      throw UsageError(
          fmt::format("{} is not a valid fixture: {}{}", file.string(), place, error.what()));
    }
    fixtures.push_back(std::move(fixture));
  }
  if (fixtures.empty()) {
    throw UsageError(fmt::format("{} holds no fixture of the kind {}", path.string(), kind.name));
  }
  return fixtures;
}

}  // namespace rankcheck::harness
