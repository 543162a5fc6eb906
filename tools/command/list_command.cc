#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/search/check.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/tools/command/command.h>

namespace rankcheck::tools {
namespace {

using namespace harness;

std::string values_of(const ContractKey& key) {
  if (key.form == ContractKey::kName) return key.values[0] + ", or another";
  if (key.form == ContractKey::kNames) return key.values[0] + ", or a list of others";
  if (key.form == ContractKey::kInteger)
    return key.values[0] +
           (Json::accept(key.values[0]) ? ", or another integer" : ", or an integer");
  Names values;
  for (const std::string& value : key.values)
    values.push_back(value + (contains(key.inferable, value) ? "*" : ""));
  const char* lead = key.form == ContractKey::kSet    ? "all, or some of "
                     : key.form == ContractKey::kList ? "a list of "
                                                      : "";
  return fmt::format("{}{}", lead, fmt::join(values, ", "));
}

std::string values_of(const Field& field) {
  if (!field.is_choice())
    return fmt::format(
        "{} to {}", field.range.low,
        std::max(field.range.high,
                 field.range.large.empty() ? 0 : std::ranges::max(field.range.large)));
  Names names;
  for (const Level& level : field.levels) names.push_back(level.name);
  return fmt::to_string(fmt::join(names, ", "));
}

std::string meaning_of(const Field& field) {
  const auto narrowed = std::ranges::find_if_not(field.levels, &std::string::empty, &Level::key);
  return field.meaning +
         (narrowed == field.levels.end() ? "" : " (see the key " + narrowed->key + ")");
}

// The legend tells of the one that all kinds have.
std::vector<ContractKey> own_keys(const Kind& kind) {
  std::vector<ContractKey> keys = kind.contract_keys;
  std::erase_if(keys, [](const ContractKey& key) { return key.name == kUnchecked; });
  return keys;
}

void print_plain(const Kind& kind) {
  fmt::print("{}\n  {}\n\n{}", kind.name, kind.summary,
             own_keys(kind).empty() ? "" : "  contract\n");
  for (const ContractKey& key : own_keys(kind)) {
    fmt::print("    {:23} {}\n    {:23} {}\n", key.name, values_of(key), "", key.meaning);
  }
  fmt::print("  fields of a case, for --fix\n");
  for (const Field& field : widest_fields(kind))
    fmt::print("    {:23} {}\n    {:23} {}\n", field.name, values_of(field), "", meaning_of(field));
  fmt::print("  properties\n");
  for (const PropertyInfo& property : kind.properties)
    fmt::print("    {:23} {}\n", property.name, property.promise);
  fmt::print("\n");
}

// Prints each kind's tables. Of one that is mostly an earlier kind's, it prints only what differs.
class Markdown {
 public:
  void print(const Kind& kind) {
    Table keys{kind.name, "contract key | values | meaning |\n|---|---|---|", "contract keys"};
    Table fields{kind.name, "field | values | meaning |\n|---|---|---|", "fields"};
    Table properties{kind.name, "property | promise |\n|---|---|", "properties"};
    for (const ContractKey& key : own_keys(kind)) {
      std::string values;
      for (const char c : values_of(key)) values += c == '*' ? "\\*" : std::string(1, c);
      keys.rows.emplace_back(key.name, values + " | " + key.meaning);
    }
    for (const Field& field : widest_fields(kind))
      fields.rows.emplace_back(field.name, values_of(field) + " | " + meaning_of(field));
    for (const PropertyInfo& property : kind.properties)
      properties.rows.emplace_back(property.name, property.promise);
    fmt::print("## {}\n\n`{}`\n", kind.name, kind.summary);
    for (const Table& table : {keys, fields, properties}) print(table);
    fmt::print("\n");
  }

 private:
  using Row = std::pair<std::string, std::string>;
  struct Table {
    std::string kind, head, noun;
    std::vector<Row> rows;
  };

  void print(Table table) {
    const auto like = std::ranges::find_if(whole_, [&](const Table& other) {
      const auto is_shared = [&](const Row& row) { return std::ranges::count(other.rows, row); };
      return 3 * std::ranges::count_if(table.rows, is_shared) > 2 * std::ssize(table.rows) &&
             other.rows.size() <= table.rows.size();
    });
    if (like == whole_.end()) {
      whole_.push_back(table);
    } else {
      std::string lacking;
      for (const auto& [name, text] : like->rows) {
        if (std::ranges::count(table.rows, name, &Row::first) == 0)
          lacking += fmt::format("{} `{}`", lacking.empty() ? ", without" : " and", name);
      }
      std::erase_if(table.rows,
                    [&](const Row& row) { return std::ranges::count(like->rows, row); });
      fmt::print("\nIts {0} are those of [{1}](#{1}){2}{3}\n", table.noun, like->kind, lacking,
                 table.rows.empty() ? "." : ". These differ or are added:");
    }
    if (!table.rows.empty()) fmt::print("\n| {}\n", table.head);
    for (const auto& [name, text] : table.rows) fmt::print("| `{}` | {} |\n", name, text);
  }

  std::vector<Table> whole_;
};

ExitCode run_list(const Invocation& invocation) {
  const bool as_tables = invocation.has("--markdown");
  Markdown markdown;
  const auto print = [&](const Kind& kind) {
    as_tables ? markdown.print(kind) : print_plain(kind);
  };
  const char* legend =
      "A key's first value is its default. Values with a star are inferred unless declared.\n"
      "Every kind also has the key `unchecked`, a list of properties to leave out.";
  if (as_tables) fmt::print("# Kinds, contracts and properties\n\n{}\n\n", legend);
  if (invocation.operands.empty()) {
    for (const Kind* kind : properties::kinds()) print(*kind);
  } else {
    print(properties::kind_named(invocation.operands[0]));
  }
  if (!as_tables) fmt::print("{}\n", legend);
  return kPassed;
}

}  // namespace

Command list_command() {
  return {"list",
          {"[KIND]"},
          "shows the kinds, with their contract keys, fields and properties",
          {{"--markdown", "", "as tables"}},
          run_list};
}

}  // namespace rankcheck::tools
