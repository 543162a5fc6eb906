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

void print_plain(const Kind& kind) {
  fmt::print("{}\n  {}\n\n{}", kind.name(), kind.summary(),
             kind.contract_keys().empty() ? "" : "  contract\n");
  for (const ContractKey& key : kind.contract_keys()) {
    fmt::print("    {:23} {}\n    {:23} {}\n", key.name, values_of(key), "", key.meaning);
  }
  fmt::print("  fields of a case, for --fix\n");
  for (const Field& field : widest_fields(kind))
    fmt::print("    {:23} {}\n    {:23} {}\n", field.name, values_of(field), "", meaning_of(field));
  fmt::print("  properties\n");
  for (const PropertyInfo& property : all_properties(kind))
    fmt::print("    {:23} {}\n", property.name, property.promise);
  fmt::print("\n");
}

void print_markdown(const Kind& kind) {
  fmt::print("## {}\n\n`{}`\n", kind.name(), kind.summary());
  if (!kind.contract_keys().empty())
    fmt::print("\n| contract key | values | meaning |\n|---|---|---|\n");
  for (const ContractKey& key : kind.contract_keys()) {
    std::string values;
    for (const char c : values_of(key)) values += c == '*' ? "\\*" : std::string(1, c);
    fmt::print("| `{}` | {} | {} |\n", key.name, values, key.meaning);
  }
  fmt::print("\n| field | values | meaning |\n|---|---|---|\n");
  for (const Field& field : widest_fields(kind))
    fmt::print("| `{}` | {} | {} |\n", field.name, values_of(field), meaning_of(field));
  fmt::print("\n| property | promise |\n|---|---|\n");
  for (const PropertyInfo& property : all_properties(kind))
    fmt::print("| `{}` | {} |\n", property.name, property.promise);
  fmt::print("\n");
}

ExitCode run_list(const Invocation& invocation) {
  const auto print = invocation.has("--markdown") ? print_markdown : print_plain;
  const char* legend =
      "A key's first value is its default. Values with a star are inferred unless declared.";
  if (print == print_markdown) fmt::print("# Kinds, contracts and properties\n\n{}\n\n", legend);
  if (invocation.operands.empty()) {
    for (const Kind* kind : properties::kinds()) print(*kind);
  } else {
    print(properties::kind_named(invocation.operands[0]));
  }
  if (print == print_plain) fmt::print("{}\n", legend);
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
