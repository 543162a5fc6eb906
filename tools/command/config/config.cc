#include <fmt/format.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/tools/command/config/config.h>
#include <rankcheck/tools/command/config/toml.h>
#include <rankcheck/tools/command/request.h>
#include <rankcheck/tools/command/subjects.h>

#include <cmath>
#include <iterator>
#include <sstream>

namespace rankcheck::tools {
namespace {

using namespace harness;
namespace fs = std::filesystem;

constexpr size_t kMaxConfigBytes = size_t{4} << 20;

// These and the keys that a check shares with the top level, where they are defaults.
Names with_settings(Names keys) {
  keys.insert(keys.end(), {"cases", "max-world", "seed", "timeout", "group", "device", "backend",
                           "python", "fixtures", "strict"});
  return keys;
}

const Names& check_keys() {
  static const Names keys =
      with_settings({"kind",        "subject",  "name",     "contract", "args",
                     "fix",         "labels",   "column",   "known",    "argv",
                     "command",     "steps",    "budget",   "set",      "one-process-with",
                     "resume-with", "writable", "in-place", "network",  "require"});
  return keys;
}

const TomlValue* tool_table(const TomlValue& document) {
  const TomlValue* tool = document.find("tool");
  return tool == nullptr ? nullptr : tool->find("rankcheck");
}

bool is_pyproject(const fs::path& path) { return path.filename() == "pyproject.toml"; }

bool is_finite(const Json& json) {
  return json.is_primitive() ? !json.is_number_float() || std::isfinite(json.get<double>())
                             : std::ranges::all_of(json, is_finite);
}

void add_settings(const std::string& owner, const Json& table, Names& settings) {
  for (const auto& [name, value] : table.items()) {
    if (value.is_object()) {
      add_settings(owner + name + '.', value, settings);
    } else {
      settings.push_back(fmt::format(
          "{}{}={}", owner, name, value.is_string() ? value.get<std::string>() : to_text(value)));
    }
  }
}

class Reader {
 public:
  explicit Reader(const fs::path& path) : config_{path} {}

  Config read(const TomlValue& top) {
    require_table(top, "rankcheck");
    const Names keys = with_settings({"check"});
    for (const std::string& key : top.keys) {
      if (contains(keys, key) || !contains(check_keys(), key)) continue;
      refuse(*top.find(key), fmt::format("'{}' belongs to a check: put it below a line [[{}]]", key,
                                         check_table(config_.path)));
    }
    allow_keys(top, keys);
    ConfiguredCheck defaults{.fixtures = kUsualFixtures};
    read_settings(top, defaults);
    const std::string header = fmt::format("start each with [[{}]]", check_table(config_.path));
    for (const TomlValue& table : tables(top, "check", header)) {
      config_.checks.push_back(read_check(table, defaults));
    }
    return config_;
  }

 private:
  std::string where(const TomlValue& value) const {
    return fmt::format("{}:{}", config_.path.string(), value.line);
  }

  [[noreturn]] void refuse(const TomlValue& value, const std::string& cause) const {
    throw UsageError(where(value) + ": " + cause);
  }

  // Gives the errors of `read` the line of `value`.
  template <typename Read>
  auto at(const TomlValue& value, Read read) const {
    try {
      return read();
    } catch (const UsageError& error) {
      refuse(value, error.what());
    }
  }

  void require(bool holds, const TomlValue& value, std::string_view key,
               std::string_view due) const {
    if (holds) return;
    const bool is_nan = value.json.is_number() && !is_finite(value.json);
    refuse(value, fmt::format("'{}' must be {}, not {}", key, due,
                              is_nan ? "inf or nan" : excerpt(to_toml(value.json), 60)));
  }

  void require_table(const TomlValue& value, std::string_view key) const {
    require(value.json.is_object(), value, key, "a table, such as { key = \"value\" }");
  }

  void allow_keys(const TomlValue& table, const Names& allowed) const {
    for (const std::string& key : table.keys) {
      at(*table.find(key), [&] { require_choice("key", key, allowed); });
    }
  }

  std::vector<TomlValue> tables(const TomlValue& table, const char* key,
                                const std::string& advice) const {
    const TomlValue* list = table.find(key);
    if (list == nullptr) return {};
    if (!list->json.is_array() || !std::ranges::all_of(list->json, &Json::is_object)) {
      refuse(*list, fmt::format("'{}' must be a list of tables: {}", key, advice));
    }
    return list->items;
  }

  std::string text(const TomlValue& table, const char* key,
                   const std::optional<std::string>& fallback = {}) const {
    const TomlValue* value = table.find(key);
    if (value == nullptr && fallback) return *fallback;
    if (value == nullptr) refuse(table, fmt::format("'{}' is missing", key));
    require(value->json.is_string(), *value, key, "a string");
    const std::string given = value->json;
    if (given.find_first_not_of(" \t\r\n") == std::string::npos) {
      refuse(*value, fmt::format("'{}' is empty", key));
    }
    require(given.find('\0') == std::string::npos, *value, key, "plain text");
    return given;
  }

  void read_settings(const TomlValue& table, ConfiguredCheck& check) const {
    auto& flags = check.flags.flags;
    for (const auto& [key, low, high] :
         {std::tuple<const char*, int64_t, int64_t>{"seed", 0, INT64_MAX},
          {"cases", 1, INT32_MAX},
          {"steps", 1, INT32_MAX},
          {"max-world", 1, kMaxWorld}}) {
      const TomlValue* value = table.find(key);
      if (value == nullptr) continue;
      require(value->json.is_number_integer() && value->json >= low && value->json <= high, *value,
              key, fmt::format("an integer from {} to {}", low, high));
      flags[std::string("--") + key] = {to_text(value->json)};
    }
    for (const char* key : {"timeout", "budget"}) {
      const TomlValue* value = table.find(key);
      if (value == nullptr) continue;
      require(value->json.is_number() && value->json > 0 && value->json <= 1e6, *value, key,
              "a number of seconds, above 0 and at most a million");
      flags[std::string("--") + key] = {to_text(value->json)};
    }
    for (const auto& choice : {std::pair<const char*, Names>{"group", {"sim", "gloo", "both"}},
                               {"device", {"cpu", "cuda"}},
                               {"backend", {"gloo", "nccl"}}}) {
      const TomlValue* value = table.find(choice.first);
      if (value == nullptr) continue;
      const std::string given = text(table, choice.first);
      at(*value, [&] { require_choice(choice.first, given, choice.second); });
    }
    for (const char* key :
         {"group", "device", "backend", "python", "labels", "one-process-with", "resume-with"}) {
      if (table.find(key) != nullptr) flags[std::string("--") + key] = {text(table, key)};
    }
    if (const TomlValue* value = table.find("column")) {
      flags["--column"] = {value->json.is_number_integer() ? to_text(value->json)
                                                           : text(table, "column")};
    }
    if (const TomlValue* value = table.find("strict")) {
      require(value->json.is_boolean(), *value, "strict", "true or false");
      flags.erase("--strict");
      if (value->json == true) flags["--strict"] = {""};
    }
    check.fixtures = text(table, "fixtures", check.fixtures);
  }

  // Turns each entry of the table `key` into `flag NAME=VALUE`, with the value that `spell` gives.
  template <typename Spell>
  void read_pairs(const TomlValue& table, const char* key, const char* flag, ConfiguredCheck& check,
                  Spell spell) const {
    const TomlValue* pairs = table.find(key);
    if (pairs == nullptr) return;
    require_table(*pairs, key);
    for (const std::string& name : pairs->keys) {
      const TomlValue& value = *pairs->find(name);
      if (name.empty() || name.find('=') != std::string::npos) {
        refuse(value, fmt::format("'{}' is no name", excerpt(name)));
      }
      if (!is_finite(value.json)) refuse(value, "inf and nan cannot be passed; check a wrapper");
      check.flags.flags[flag].push_back(name + "=" +
                                        at(value, [&] { return spell(name, value.json); }));
    }
  }

  Names words(const TomlValue& list, const char* key, const char* example) const {
    const auto is_word = [](const Json& each) {
      return each.is_string() ? each.get<std::string>().find('\0') == std::string::npos
                              : each.is_number() && is_finite(each);
    };
    // An error would show the value, which is most often a whole command line as one string.
    std::istringstream line(list.json.is_string() ? list.json.get<std::string>() : "");
    Names all(std::istream_iterator<std::string>(line), {});
    for (const Json& word : list.json)
      all.push_back(word.is_string() ? word.get<std::string>() : to_text(word));
    note_secrets_in_words(all);
    require(list.json.is_array() && std::ranges::all_of(list.json, is_word), list, key,
            fmt::format("a list of words, such as {}", example));
    return all;
  }

  void read_subject(const TomlValue& table, ConfiguredCheck& check) const {
    for (const char* key :
         {"argv", "command", "steps", "budget", "set", "one-process-with", "resume-with"}) {
      if (table.find(key) == nullptr || check.kind->naming == Kind::kScript) continue;
      refuse(*table.find(key), fmt::format("'{}' is only for a script", key));
    }
    const TomlValue* command = table.find("command");
    if (command == nullptr) {
      check.subject = text(table, "subject");
      if (const TomlValue* argv = table.find("argv"))
        check.flags.rest = words(*argv, "argv", R"(["--epochs", "2"])");
      return;
    }
    for (const char* key : {"subject", "argv"}) {
      if (table.find(key) != nullptr)
        refuse(*table.find(key), fmt::format("'command' stands for '{}', so give only one", key));
    }
    Request request;
    request.options.argv = check.flags.rest =
        words(*command, "command", R"(["bash", "launch.sh"])");
    if (check.flags.rest.empty()) refuse(*command, "'command' is empty");
    take_command(request);
    check.subject = request.subject;
    check.flags.has_command = true;
  }

  void read_access(const TomlValue& table, ConfiguredCheck& check) const {
    const auto is_path = [](const Json& each) {
      return each.is_string() && !each.get<std::string>().empty() &&
             each.get<std::string>().find('\0') == std::string::npos;
    };
    for (const std::string& flag : access_flags()) {
      const std::string key = flag.substr(2);
      const TomlValue* value = table.find(key);
      if (value == nullptr) continue;
      if (!check.kind->is_contained)
        refuse(*value, fmt::format("'{}' is only for a script or a test", key));
      if (key == "writable") {
        require(std::ranges::all_of(value->json, is_path) && !value->json.is_object(), *value, key,
                R"(a path or a list of paths, such as ["runs"])");
        for (const Json& path : value->json) check.flags.flags[flag].push_back(path);
        continue;
      }
      require(value->json.is_boolean(), *value, key, "true or false");
      if (value->json == true) check.flags.flags[flag] = {""};
    }
  }

  void read_required(const TomlValue& table, ConfiguredCheck& check) const {
    const TomlValue* value = table.find("require");
    if (value == nullptr) return;
    require(std::ranges::all_of(value->json, &Json::is_string) && !value->json.is_object(), *value,
            "require", "a property or a list of properties");
    for (const std::string name : value->json) {
      at(*value, [&] { require_choice("property", name, check.kind->property_names()); });
      check.flags.flags["--require"].push_back(name);
    }
  }

  KnownFailure read_known(const TomlValue& table, const Kind& kind) const {
    allow_keys(table, {"property", "reason", "matches", "also", "flaky"});
    const Names properties = kind.property_names();
    KnownFailure known{.property = text(table, "property"),
                       .reason = text(table, "reason"),
                       .matches = text(table, "matches", ""),
                       .where = where(table)};
    at(*table.find("property"), [&] { require_choice("property", known.property, properties); });
    if (const TomlValue* also = table.find("also")) {
      require(also->json.is_array() && std::ranges::all_of(also->json, &Json::is_string), *also,
              "also", "a list of properties");
      known.also = also->json.get<Names>();
      for (const std::string& name : known.also) {
        at(*also, [&] { require_choice("property", name, properties); });
      }
    }
    if (const TomlValue* flaky = table.find("flaky")) {
      require(flaky->json.is_boolean(), *flaky, "flaky", "true or false");
      known.flaky = flaky->json;
    }
    return known;
  }

  std::string read_name(const TomlValue& table, const ConfiguredCheck& check) const {
    const auto holder = [&](const std::string& name) {
      return std::ranges::find(config_.checks, name, &ConfiguredCheck::name);
    };
    const std::string usual = fmt::format("{}[{}]", check.kind->name, check.subject);
    std::string name = text(table, "name", usual);
    const TomlValue* given = table.find("name");
    for (int number = 2; holder(name) != config_.checks.end(); ++number) {
      if (given != nullptr) {
        refuse(*given, fmt::format("the check at {} has that name too", holder(name)->where));
      }
      name = fmt::format("{}-{}", usual, number);
    }
    return name;
  }

  ConfiguredCheck read_check(const TomlValue& table, ConfiguredCheck check) const {
    allow_keys(table, check_keys());
    check.where = where(table);
    const bool has_command = table.find("command") != nullptr;
    const std::string kind_name = has_command ? text(table, "kind", "script") : text(table, "kind");
    check.kind = at(table.find("kind") != nullptr ? *table.find("kind") : table,
                    [&] { return &properties::kind_named(kind_name); });
    const Kind& kind = *check.kind;
    read_subject(table, check);
    check.name = read_name(table, check);
    read_settings(table, check);
    read_access(table, check);
    read_required(table, check);
    read_pairs(table, "contract", "--contract", check, [&](const auto& key, const Json& value) {
      const Declarations declared = declarations_from(Json::object({{key, value}}));
      return Contract(kind.contract_keys, declared)[key];
    });
    read_pairs(table, "args", "--arg", check,
               [](const auto& /*name*/, const Json& value) { return to_text(value); });
    // TOML reads GPTConfig.n_layer = 1 as a table within a table.
    if (const TomlValue* settings = table.find("set")) {
      require_table(*settings, "set");
      add_settings("", settings->json, check.flags.flags["--set"]);
    }
    read_pairs(table, "fix", "--fix", check, [&](const auto& field, const Json& value) {
      // One field is seldom a whole case, so only a complaint about its name counts here.
      try {
        kind.read(Json::object({{field, value}}));
      } catch (const UnknownField&) {
        if (std::ranges::count(widest_fields(kind), field, &Field::name) == 0) throw;
      } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch)
      }
      return to_text(value);
    });
    const char* example = R"(known = [{ property = "completes", reason = "..." }])";
    for (const TomlValue& entry : tables(table, "known", example)) {
      check.known.push_back(read_known(entry, kind));
    }
    return check;
  }

  Config config_;
};

bool has_tool_table(const fs::path& pyproject) {
  std::error_code ignored;
  if (!fs::is_regular_file(pyproject, ignored)) return false;
  // Another tool's file may use TOML that we cannot read.
  const std::string text = read_config_text(pyproject);
  if (text.find("tool.rankcheck") == std::string::npos) {
    try {
      return tool_table(parse_toml(text, "")) != nullptr;
    } catch (const UsageError&) {
      return false;
    }
  }
  return tool_table(parse_toml(text, pyproject)) != nullptr;
}

}  // namespace

std::optional<fs::path> find_config() {
  std::error_code ignored;
  fs::path up;
  for (fs::path folder = fs::current_path();; folder = folder.parent_path(), up /= "..") {
    const fs::path own = up / "rankcheck.toml";
    const fs::path shared = up / "pyproject.toml";
    const bool has_own = fs::exists(fs::symlink_status(own, ignored));
    const bool has_shared = has_tool_table(shared);
    if (has_own && has_shared) {
      throw UsageError(
          fmt::format("both {} and {} configure rankcheck; keep one, or choose with --config",
                      own.string(), shared.string()));
    }
    if (has_own || has_shared) return has_own ? own : shared;
    if (fs::exists(folder / ".git", ignored) || folder == folder.root_path()) return std::nullopt;
  }
}

std::string check_table(const fs::path& path) {
  return is_pyproject(path) ? "tool.rankcheck.check" : "check";
}

std::string read_config_text(const fs::path& path) { return read_file(path, kMaxConfigBytes); }

Config parse_config(std::string_view text, const fs::path& path) {
  const TomlValue document = parse_toml(text, path);
  const TomlValue* table = tool_table(document);
  if (is_pyproject(path)) return table == nullptr ? Config{path} : Reader(path).read(*table);
  if (table != nullptr) {
    throw UsageError(
        fmt::format("{}:{}: [tool.rankcheck] is for pyproject.toml; here, write [[check]]",
                    path.string(), table->line));
  }
  return Reader(path).read(document);
}

}  // namespace rankcheck::tools
