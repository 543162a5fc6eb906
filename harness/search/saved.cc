#include <fmt/format.h>
#include <rankcheck/harness/search/check.h>

namespace rankcheck::harness {

std::vector<Json> saved_cases(const Kind& kind, const CheckOptions& options) {
  std::error_code absent;
  std::vector<std::pair<uintmax_t, std::filesystem::path>> files;
  for (const auto& entry : std::filesystem::directory_iterator(options.fixtures, absent)) {
    const std::filesystem::path& path = entry.path();
    if (path.extension() == ".json" && !path.filename().string().starts_with('.')) {
      files.emplace_back(entry.file_size(absent), path);
    }
  }
  std::ranges::sort(files);
  const char* advice = "Restore the file, or take it out of the folder of saved counterexamples.";
  std::vector<Json> cases;
  for (const auto& [size, path] : files) {
    Fixture fixture;
    try {
      fixture = read_fixture(path);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}\n{}", error.what(), advice));
    }
    if (fixture.kind != kind.name) continue;
    for (const SavedCase& saved : fixture.cases) {
      try {
        Json data = kind.read(saved.data).data;
        if (data["world"] <= options.max_world || options.fixed.contains("world")) {
          cases.push_back(std::move(data));
        }
      } catch (const UsageError& error) {
        throw UsageError(
            fmt::format("{} is not a valid fixture: {}\n{}", path.string(), error.what(), advice));
      }
    }
  }
  return cases;
}

}  // namespace rankcheck::harness
