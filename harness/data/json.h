// Internal. JSON is the plain data that cases, tasks, results and reports are made of.
#pragma once

#include <rankcheck/harness/data/error.h>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankcheck::harness {

// Keeps its keys in order. Growing such a map copies all its values, deeply, so it starts with
// room.
template <typename Key, typename Value, typename... Rest>
struct RoomyMap : nlohmann::ordered_map<Key, Value, Rest...> {
  using nlohmann::ordered_map<Key, Value, Rest...>::ordered_map;
  RoomyMap() { this->reserve(8); }
};

using Json = nlohmann::basic_json<RoomyMap>;
using Ints = std::vector<int64_t>;

constexpr int kMaxNesting = 64;

// Throws UsageError with the line, column and cause. A byte-order mark is skipped.
Json parse_json(std::string_view text);

// Text that is not valid UTF-8 is written with replacement characters.
std::string to_text(const Json& json, int indent = -1);

// Indented, but with every list of numbers or strings on one line.
std::string to_readable_text(const Json& json);

struct UnknownField : UsageError {
  using UsageError::UsageError;
};

// Reads the fields of an object that a user may have written. Each reader throws a UsageError that
// names the field. Without a fallback, the field is required.
class Fields {
 public:
  // Throws UnknownField for a key that is not `allowed`.
  Fields(const Json& object, const Names& allowed);

  bool has(const char* name) const;
  const Json& at(const char* name) const;
  int64_t integer(const char* name, int64_t low, int64_t high,
                  std::optional<int64_t> fallback = {}) const;
  Ints integers(const char* name, int64_t low, int64_t high,
                std::optional<Ints> fallback = {}) const;
  bool boolean(const char* name, std::optional<bool> fallback = {}) const;
  std::string text(const char* name, std::optional<std::string> fallback = {}) const;
  std::string choice(const char* name, const Names& choices,
                     std::optional<std::string> fallback = {}) const;
  // The enum lists the choices in their order. The first is the default.
  template <typename Enum>
  Enum choice_of(const char* name, const Names& choices) const {
    return static_cast<Enum>(index_of(choices, choice(name, choices, choices[0])));
  }
  // A list of `count` choices, or one choice that stands for all. The first is the default.
  Names choices(const char* name, const Names& choices, size_t count) const;
  // A list; an absent one is empty.
  const Json& list(const char* name) const;

 private:
  const Json& object_;
};

// Catches what a JSON parser would silently misread in a file that was edited by hand.
// Throws a UsageError with the place for bytes that are not UTF-8, a repeated key, the number -0
// (which parsers read as 0), an object with very many keys, and very many objects. Faults of syntax
// are left to parse_json.
void require_unambiguous(std::string_view text);

}  // namespace rankcheck::harness
