#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/model/contract.h>

#include <algorithm>
#include <sstream>

namespace rankcheck::harness {
namespace {

// Accepts a,b as well as ["a", "b"].
Names split_list(std::string text) {
  std::ranges::replace_if(text, [](char c) { return std::strchr(",[]\"'", c) != nullptr; }, ' ');
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

std::string checked_value(const ContractKey& key, const std::string& value) {
  const std::string what = "value of " + key.name;
  if (key.form == ContractKey::kChoice) {
    require_choice(what, value, key.values);
    return value;
  }
  if (const Json list = Json::parse(value, nullptr, false);
      key.form == ContractKey::kNames && list.is_array() &&
      std::ranges::all_of(list, &Json::is_string))
    return checked_value(key, fmt::to_string(fmt::join(list.get<Names>(), ",")));
  if (key.form == ContractKey::kName || key.form == ContractKey::kNames) {
    if (value.empty()) throw UsageError(fmt::format("the {} must not be empty", what));
    return value;
  }
  if (key.form == ContractKey::kInteger) {
    if (contains(key.values, value)) return value;
    const Json number = Json::parse(value, nullptr, false);
    if (!number.is_number_integer() || number < key.low || number > key.high) {
      throw UsageError(fmt::format("{} must be {}an integer from {} to {}, not '{}'", key.name,
                                   Json::accept(key.values[0]) ? "" : key.values[0] + " or ",
                                   key.low, key.high, excerpt(value)));
    }
    return to_text(number);
  }
  Names items = key.form == ContractKey::kSet && value == "all" ? key.values : split_list(value);
  if (items.empty()) throw UsageError(unknown(what, value, key.values));
  for (const std::string& item : items) require_choice(what, item, key.values);
  if (key.form == ContractKey::kSet) {
    Names ordered = key.values;
    std::erase_if(ordered, [&](const std::string& each) { return !contains(items, each); });
    items = ordered;
  }
  return fmt::to_string(fmt::join(items, ","));
}

}  // namespace

Contract::Contract(const std::vector<ContractKey>& keys, const Declarations& declared,
                   Dialect dialect)
    : dialect_(dialect) {
  Names names;
  for (const ContractKey& key : keys) {
    names.push_back(key.name);
    const std::string usual =
        checked_value(key, key.form == ContractKey::kSet ? "all" : key.values[0]);
    const auto found = declared.find(key.name);
    const std::string value = found == declared.end() ? usual : checked_value(key, found->second);
    terms_.push_back({key.name, value,
                      found == declared.end() ? Source::kDefault : Source::kDeclared,
                      value == usual, key.values, key.is_quiet && value == usual});
  }
  for (const auto& [name, value] : declared) require_choice("contract key", name, names);
}

Names Contract::list(std::string_view key) const {
  const std::string& value = term(key).value;
  Names items;
  for (size_t start = 0; start < value.size(); start += items.back().size() + 1) {
    items.push_back(value.substr(start, value.find(',', start) - start));
  }
  return items;
}

const Contract::Term& Contract::term(std::string_view key) const {
  const auto found = std::ranges::find(terms_, key, &Term::key);
  if (found == terms_.end()) throw std::logic_error(fmt::format("no contract key '{}'", key));
  return *found;
}

void Contract::infer(std::string_view key, const std::string& value) {
  Term& inferred = terms_[&term(key) - terms_.data()];
  inferred.is_default = inferred.is_default && inferred.value == value;
  inferred.value = value;
  inferred.source = Source::kInferred;
}

void Contract::mark_unfit(std::string_view key) {
  terms_[&term(key) - terms_.data()].source = Source::kUnfit;
}

std::optional<int64_t> Contract::integer(std::string_view key) const {
  const std::string& value = term(key).value;
  return Json::accept(value) ? std::optional<int64_t>(std::stoll(value)) : std::nullopt;
}

std::string Contract::spell(const std::vector<std::pair<std::string, std::string>>& added) const {
  Names words;
  for (const Term& each : terms_) {
    const auto found =
        std::ranges::find(added, each.key, [](const auto& pair) { return pair.first; });
    // A check in TOML has one line for its whole contract.
    const bool is_kept = dialect_ == Dialect::kToml && each.source == Source::kDeclared;
    if (found == added.end() && !is_kept) continue;
    const std::string& value = found == added.end() ? each.value : found->second;
    std::string keyword = each.key;
    std::ranges::replace(keyword, '-', '_');
    words.push_back(dialect_ == Dialect::kFlags  ? fmt::format("--contract {}={}", each.key, value)
                    : dialect_ == Dialect::kToml ? fmt::format("{} = \"{}\"", each.key, value)
                                                 : fmt::format("{}=\"{}\"", keyword, value));
  }
  const auto joined = fmt::to_string(fmt::join(words, dialect_ == Dialect::kFlags ? " " : ", "));
  return dialect_ == Dialect::kToml ? "contract = { " + joined + " }" : joined;
}

std::string Contract::hint(std::string_view condition, const std::string& key,
                           const std::string& value) const {
  return fmt::format("If {}, say so: {}", condition, spell({{key, value}}));
}

Json Contract::to_json() const {
  Json json = Json::object();
  for (const Term& each : terms_) {
    if (!each.is_quiet) json[each.key] = each.value;
  }
  return json;
}

Declarations declarations_from(const Json& object) {
  if (!object.is_object()) throw UsageError("a contract must be an object of keys and values");
  Declarations declared;
  for (const auto& [key, value] : object.items()) {
    if (value.is_boolean()) {
      declared[key] = value.get<bool>() ? "yes" : "no";
    } else {
      declared[key] = value.is_string() ? value.get<std::string>() : to_text(value);
    }
  }
  return declared;
}

}  // namespace rankcheck::harness
