#include <fmt/format.h>
#include <rankcheck/harness/data/error.h>
#include <rankcheck/harness/process/settings.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

namespace rankcheck::harness {

std::optional<int64_t> number_from_environment(const char* name) {
  const char* variable = std::getenv(name);
  const std::string_view setting = variable != nullptr ? variable : "";
  if (setting.empty()) return std::nullopt;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(setting.begin(), setting.end(), number);
  if (error != std::errc() || end != setting.end() || number < 1) {
    throw UsageError(
        fmt::format("{} must be a whole number from 1 up, not '{}'", name, excerpt(setting)));
  }
  return std::min<int64_t>(number, INT32_MAX);
}

}  // namespace rankcheck::harness
