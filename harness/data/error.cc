#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/error.h>
#include <rankcheck/harness/data/secrets.h>

#include <algorithm>
#include <numeric>

namespace rankcheck::harness {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string unknown(std::string_view what, std::string_view given, const Names& choices) {
  const std::string shown = excerpt(given, 80);
  if (choices.empty()) return fmt::format("unknown {} '{}'; there are none here", what, shown);
  const auto distance = [&](const std::string& choice) {
    // Among equals, a letter is more often left out than mistyped.
    return std::pair(choice.starts_with(shown) ? 0 : edit_distance(shown, choice),
                     choice.size() <= shown.size());
  };
  return fmt::format("unknown {} '{}'; did you mean '{}'? The choices are: {}", what, shown,
                     *std::ranges::min_element(choices, {}, distance), fmt::join(choices, ", "));
}

void require_choice(std::string_view what, std::string_view given, const Names& choices) {
  if (!contains(choices, given)) throw UsageError(unknown(what, given, choices));
}

bool contains(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

int64_t index_of(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) - names.begin();
}

std::string counted(int64_t count, std::string_view noun) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > (count < 0 ? 1 : 0); at -= 3) digits.insert(at, ",");
  return fmt::format("{} {}{}", digits, noun, count == 1 ? "" : "s");
}

std::string excerpt(std::string_view whole, size_t limit) {
  std::string text = masked(whole);
  if (text.size() <= limit) return text;
  while (limit > 0 && (text[limit] & 0xC0) == 0x80) --limit;
  return text.substr(0, limit) + "...";
}

}  // namespace rankcheck::harness
