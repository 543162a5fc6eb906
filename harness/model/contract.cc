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
  if (key.form == ContractKey::kInteger) {
    const Json number = Json::parse(value, nullptr, false);
    if (!number.is_number_integer() || number < -4 || number > 3) {
      throw UsageError(
          fmt::format("{} must be an integer from -4 to 3, not '{}'", key.name, value));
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

Contract::Contract(const std::vector<ContractKey>& keys, const Declarations& declared) {
  Names names;
  for (const ContractKey& key : keys) {
    names.push_back(key.name);
    const std::string usual =
        checked_value(key, key.form == ContractKey::kSet ? "all" : key.values[0]);
    const auto found = declared.find(key.name);
    const std::string value = found == declared.end() ? usual : checked_value(key, found->second);
    terms_.push_back({key.name, value,
                      found == declared.end() ? Source::kDefault : Source::kDeclared,
                      value == usual});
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

Json Contract::to_json() const {
  Json json = Json::object();
  for (const Term& each : terms_) json[each.key] = each.value;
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
