#include <fmt/format.h>
#include <rankcheck/harness/data/json.h>

#include <algorithm>

namespace rankcheck::harness {
namespace {

// The parser has no limit of its own, and code that walks the result recurses.
void require_shallow(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quoted) {
      if (c == '\\') ++at;
      quoted = c != '"';
    } else if (c == '"') {
      quoted = true;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > kMaxNesting) {
      throw UsageError(fmt::format("line {}: nested more than {} deep",
                                   1 + std::count(text.begin(), text.begin() + at, '\n'),
                                   kMaxNesting));
    }
  }
}

void write_readably(const Json& json, const std::string& margin, std::string& out) {
  const auto is_flat = [](const Json& item) {
    return item.is_primitive() ||
           (item.is_array() && std::ranges::all_of(item, &Json::is_primitive));
  };
  const bool one_line = is_flat(json) || (std::ranges::all_of(json, is_flat) &&
                                          to_text(json).size() + margin.size() < 80);
  if (json.is_primitive()) {
    out += to_text(json);
    return;
  }
  out += json.is_array() ? '[' : '{';
  const std::string inner = margin + "  ";
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (item != json.begin()) out += one_line ? ", " : ",";
    if (!one_line) out += '\n' + inner;
    if (json.is_object()) out += to_text(item.key()) + ": ";
    write_readably(*item, inner, out);
  }
  if (!one_line) out += '\n' + margin;
  out += json.is_array() ? ']' : '}';
}

[[noreturn]] void refuse_field(const char* name, std::string_view due, const Json& got) {
  throw UsageError(fmt::format("'{}' must be {}, not {}", name, due, excerpt(to_text(got), 60)));
}

bool is_within(const Json& value, int64_t low, int64_t high) {
  if (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX) return false;
  return value.is_number_integer() && value.get<int64_t>() >= low && value.get<int64_t>() <= high;
}

}  // namespace

Json parse_json(std::string_view text) {
  require_shallow(text);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw UsageError(excerpt(what.substr(what.find("] ") + 2), 240));
  }
}

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string to_readable_text(const Json& json) {
  std::string out;
  write_readably(json, "", out);
  return out;
}

Fields::Fields(const Json& object, const Names& allowed) : object_(object) {
  if (!object.is_object()) {
    throw UsageError("expected an object, not " + excerpt(to_text(object), 60));
  }
  for (const auto& item : object.items()) {
    if (!contains(allowed, item.key())) throw UnknownField(unknown("field", item.key(), allowed));
  }
}

bool Fields::has(const char* name) const {
  const auto found = object_.find(name);
  return found != object_.end() && !found->is_null();
}

const Json& Fields::at(const char* name) const {
  if (!has(name)) throw UsageError(fmt::format("'{}' is missing", name));
  return object_[name];
}

int64_t Fields::integer(const char* name, int64_t low, int64_t high,
                        std::optional<int64_t> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const Json& value = at(name);
  if (!is_within(value, low, high)) {
    refuse_field(name, fmt::format("an integer from {} to {}", low, high), value);
  }
  return value;
}

Ints Fields::integers(const char* name, int64_t low, int64_t high,
                      std::optional<Ints> fallback) const {
  if (fallback && !has(name)) return *std::move(fallback);
  const Json& value = at(name);
  if (!value.is_array() ||
      !std::ranges::all_of(value, [&](const Json& item) { return is_within(item, low, high); })) {
    refuse_field(name, fmt::format("a list of integers from {} to {}", low, high), value);
  }
  return value;
}

bool Fields::boolean(const char* name, std::optional<bool> fallback) const {
  if (fallback && !has(name)) return *fallback;
  if (!at(name).is_boolean()) refuse_field(name, "true or false", at(name));
  return at(name);
}

std::string Fields::text(const char* name, std::optional<std::string> fallback) const {
  if (fallback && !has(name)) return *std::move(fallback);
  if (!at(name).is_string()) refuse_field(name, "a string", at(name));
  return at(name);
}

std::string Fields::choice(const char* name, const Names& choices,
                           std::optional<std::string> fallback) const {
  std::string value = text(name, std::move(fallback));
  require_choice(name, value, choices);
  return value;
}

Names Fields::choices(const char* name, const Names& choices, size_t count) const {
  if (!has(name) || at(name).is_string()) return Names(count, choice(name, choices, choices[0]));
  const Json& value = at(name);
  if (!value.is_array() || value.size() != count || !std::ranges::all_of(value, &Json::is_string)) {
    refuse_field(name, "a string, or a list of " + counted(std::ptrdiff_t(count), "string"), value);
  }
  Names names = value;
  for (const std::string& each : names) require_choice(name, each, choices);
  return names;
}

const Json& Fields::list(const char* name) const {
  static const Json empty = Json::array();
  if (!has(name)) return empty;
  if (!at(name).is_array()) refuse_field(name, "a list", at(name));
  return at(name);
}

}  // namespace rankcheck::harness
