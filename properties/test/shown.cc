#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/test/shown.h>

#include <cmath>

namespace rankcheck::properties {

using namespace harness;

Shown Shown::read(const Json& data) {
  static const Names sorts = {"tensor", "number", "text", "list", "tuple", "dict"};
  Shown shown{static_cast<Sort>(index_of(sorts, data.at("is").get<std::string>()))};
  if (shown.is_numeric()) shown.array = to_array(data.at("array"));
  shown.text = data.value("text", "");
  shown.keys = data.value("keys", Names());
  if (!data.contains("parts")) return shown;
  for (const Json& part : data["parts"]) shown.parts.push_back(read(part));
  return shown;
}

std::optional<size_t> Shown::counterpart(const Shown& other, size_t index) const {
  if (sort == kDict && other.sort == kDict) index = index_of(keys, other.keys[index]);
  return index < parts.size() ? std::optional(index) : std::nullopt;
}

std::string Shown::step_to(size_t index) const {
  return fmt::format("[{}]", sort == kDict ? keys[index] : std::to_string(index));
}

std::string Shown::describe() const {
  if (sort == kTensor)
    return describe_type(dtype(), array.shape()) + " " + describe_values(array, 12, 6);
  if (sort == kNumber) return to_text(with_data(array)["data"][0]);
  if (sort == kDict)
    return excerpt(fmt::format("a dict with the keys [{}]", fmt::join(keys, ", ")));
  if (!is_sequence()) return excerpt(text);
  Names words;
  for (const Shown& part : parts) words.push_back(part.describe());
  return fmt::format("{}: {}", counted(std::ssize(parts), "item"),
                     excerpt(fmt::format("[{}]", fmt::join(words, ", "))));
}

std::string Shown::other_in(const std::string& path) const {
  if (sort == kOther) return fmt::format("{} is {}", path, text);
  for (size_t index = 0; index < parts.size(); ++index) {
    if (std::string found = parts[index].other_in(path + step_to(index)); !found.empty())
      return found;
  }
  return "";
}

std::optional<std::string> Shown::nan_in() const {
  if (is_numeric()) {
    const bool is_nan = is_floating(array.dtype()) && array.numel() > 0 &&
                        std::ranges::all_of(array.reals(), [](double x) { return std::isnan(x); });
    return is_nan ? std::optional<std::string>("") : std::nullopt;
  }
  // Such a list is as one tensor, in which some class may well be absent from every case.
  const auto is_scalar = [](const Shown& part) { return part.is_numeric() && !part.has_rows(); };
  if (sort == kList && !parts.empty() && std::ranges::all_of(parts, is_scalar)) {
    const auto is_nan = [](const Shown& part) { return part.nan_in().has_value(); };
    return std::ranges::all_of(parts, is_nan) ? std::optional<std::string>("") : std::nullopt;
  }
  for (size_t index = 0; index < parts.size(); ++index) {
    if (const auto path = parts[index].nan_in()) return step_to(index) + *path;
  }
  return std::nullopt;
}

double Shown::longest() const {
  double length = 0;
  if (is_numeric() && is_floating(array.dtype())) {
    for (const double each : array.reals())
      length = std::hypot(length, std::isfinite(each) ? each : 0);
  }
  for (const Shown& part : parts) length = std::max(length, part.longest());
  return length;
}

}  // namespace rankcheck::properties
