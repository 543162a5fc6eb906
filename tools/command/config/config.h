// Internal. rankcheck.toml, or [tool.rankcheck] in pyproject.toml.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/harness/search/known.h>
#include <rankcheck/tools/command/command.h>

#include <filesystem>

namespace rankcheck::tools {

struct ConfiguredCheck {
  const harness::Kind* kind = nullptr;
  std::string subject;
  std::string name;  // unique in the file
  // The check as flags of `rankcheck check`, with the file's defaults.
  Invocation flags;
  std::string fixtures;
  std::vector<harness::KnownFailure> known;
  std::string where;  // "rankcheck.toml:7"
};

// Paths in it are relative to the folder of `path`.
struct Config {
  std::filesystem::path path;
  std::vector<ConfiguredCheck> checks;
};

// The nearest configuration from the working folder up to the root of its repository.
std::optional<std::filesystem::path> find_config();

// The table that holds the checks in such a file: "check" or "tool.rankcheck.check".
std::string check_table(const std::filesystem::path& path);

std::string read_config_text(const std::filesystem::path& path);

// Throws a UsageError that names the line and the cause.
Config parse_config(std::string_view text, const std::filesystem::path& path);

}  // namespace rankcheck::tools
