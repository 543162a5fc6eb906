// Internal. TOML as plain data, so that only one file needs the parser.
#pragma once

#include <rankcheck/harness/data/json.h>

namespace rankcheck::tools {

struct TomlValue {
  harness::Json json;  // with all below it; dates and times are strings
  int line = 0;
  // A table's keys and their values, in the file's order; or an array's items, with no keys.
  harness::Names keys;
  std::vector<TomlValue> items;

  // Null if this is no table, or has no such key.
  const TomlValue* find(std::string_view key) const;
};

// Throws a UsageError that starts with `name`, and gives the line.
TomlValue parse_toml(std::string_view text, const std::string& name);

// On one line. Throws UsageError for null, which TOML lacks.
std::string to_toml(const harness::Json& json);

}  // namespace rankcheck::tools
