#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/tools/command/config/toml.h>

#include <sstream>

// toml++ asserts, or with NDEBUG assumes, that a key follows "[", which a typing slip can break.
// With neither, it goes on to report the error.
#undef NDEBUG
#define TOML_ASSERT(condition) static_assert(true)
#include <toml++/toml.h>

namespace rankcheck::tools {
namespace {

using namespace harness;

TomlValue convert(const toml::node& node, const std::string& name, int depth) {
  TomlValue value{.line = static_cast<int>(node.source().begin.line)};
  const auto refuse = [&](std::string_view cause) {
    return UsageError(fmt::format("{}:{}: {}", name, value.line, cause));
  };
  if (depth > kMaxNesting) throw refuse(fmt::format("nested more than {} deep", kMaxNesting));
  if (const auto* table = node.as_table()) {
    std::vector<std::pair<const toml::key*, const toml::node*>> entries;
    for (const auto& [key, item] : *table) entries.emplace_back(&key, &item);
    std::ranges::sort(entries, [](const auto& a, const auto& b) {
      return a.first->source().begin < b.first->source().begin;
    });
    value.json = Json::object();
    for (const auto& [key, item] : entries) {
      value.keys.emplace_back(key->str());
      value.items.push_back(convert(*item, name, depth + 1));
      value.json[value.keys.back()] = value.items.back().json;
    }
  } else if (const auto* array = node.as_array()) {
    value.json = Json::array();
    for (const toml::node& item : *array) {
      value.items.push_back(convert(item, name, depth + 1));
      value.json.push_back(value.items.back().json);
    }
  } else {
    node.visit([&](const auto& leaf) {
      if constexpr (toml::is_chronological<decltype(leaf)>) {
        std::ostringstream text;
        text << leaf.get();
        value.json = text.str();
      } else if constexpr (toml::is_value<decltype(leaf)>) {
        value.json = leaf.get();
      }
    });
  }
  return value;
}

std::string key_to_toml(const std::string& key) {
  const auto is_bare = [](uint8_t c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
  return !key.empty() && std::ranges::all_of(key, is_bare) ? key : to_toml(key);
}

// The error shows a line. With no structure to go by, any word may be the name of the next.
void note_secrets_in_broken(std::string text) {
  const std::string_view marks = "\"'[]{},=";
  std::ranges::replace_if(text, [&](char c) { return marks.find(c) != std::string::npos; }, ' ');
  std::istringstream words(text);
  for (std::string name, word; words >> word; name = word) note_secret(name, word);
}

}  // namespace

const TomlValue* TomlValue::find(std::string_view key) const {
  const auto found = std::ranges::find(keys, key);
  return found == keys.end() ? nullptr : &items[found - keys.begin()];
}

TomlValue parse_toml(std::string_view text, const std::string& name) {
  try {
    require_utf8(text);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", name, error.what()));
  }
  try {
    return convert(toml::parse(text), name, 0);
  } catch (const toml::parse_error& error) {
    const auto line = error.source().begin.line;
    std::istringstream lines{std::string(text)};
    std::string shown;
    for (size_t number = 0; number < line && std::getline(lines, shown);) ++number;
    if (shown.ends_with('\r')) shown.pop_back();
    note_secrets_in_broken(std::string(text));
    throw UsageError(fmt::format("{}:{}: not valid TOML. {}\n  {}", name, line, error.description(),
                                 excerpt(shown)));
  }
}

std::string to_toml(const Json& json) {
  if (json.is_null()) throw UsageError("TOML has no null; check a wrapper that passes None");
  // TOML reads JSON's numbers, booleans and strings.
  if (json.is_primitive()) return to_text(json);
  Names parts;
  for (const auto& [key, item] : json.items()) {
    parts.push_back(json.is_object() ? key_to_toml(key) + " = " + to_toml(item) : to_toml(item));
  }
  if (json.is_array()) return fmt::format("[{}]", fmt::join(parts, ", "));
  return parts.empty() ? "{}" : fmt::format("{{ {} }}", fmt::join(parts, ", "));
}

}  // namespace rankcheck::tools
