#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/arrays.h>

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

namespace rankcheck::harness {
namespace {

constexpr int64_t kExactInJson = int64_t{1} << 53;

uint64_t bits_at(const Array& array, int64_t index) {
  const int64_t size = size_of(array.dtype());
  uint64_t bits = 0;
  std::memcpy(&bits, &array.bytes()[index * size], size);
  return bits;
}

Json reals_to_json(const Array& array) {
  const uint64_t usual_nan = bits_at(Array::of_reals(array.dtype(), {}, {NAN}), 0);
  Json data = Json::array();
  for (const double value : array.reals()) {
    if (std::isnan(value)) {
      const uint64_t bits = bits_at(array, std::ssize(data));
      data.push_back(bits == usual_nan ? "NaN" : fmt::format("{:#x}", bits));
    } else if (std::isinf(value)) {
      data.push_back(value > 0 ? "Infinity" : "-Infinity");
    } else {
      data.push_back(value == 0 && std::signbit(value) ? Json("-0") : Json(value));
    }
  }
  return data;
}

Json wholes_to_json(const Array& array) {
  Json data = Json::array();
  for (const int64_t value : array.wholes()) {
    const bool is_exact = value >= -kExactInJson && value <= kExactInJson;
    data.push_back(array.dtype() == Dtype::kBool && value <= 1 ? Json(value == 1)
                   : is_exact                                  ? Json(value)
                                                               : Json(std::to_string(value)));
  }
  return data;
}

template <typename Number>
std::optional<Number> parse_whole(std::string_view text, int base) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// Each gives the element's bits, or none if the dtype has no such value.
std::optional<uint64_t> read_whole(const Json& json, Dtype dtype) {
  std::optional<int64_t> value;
  if (json.is_string()) value = parse_whole<int64_t>(json.get<std::string>(), 10);
  if (json.is_boolean() && dtype == Dtype::kBool) value = json.get<bool>() ? 1 : 0;
  if (json.is_number_integer() &&
      !(json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) {
    value = json.get<int64_t>();
  }
  if (!value || Array::of_wholes(dtype, {}, {*value}).wholes()[0] != *value) return std::nullopt;
  return *value;
}

std::optional<uint64_t> read_real(const Json& json, Dtype dtype) {
  if (json.is_number()) {
    const Array element = Array::of_reals(dtype, {}, {json.get<double>()});
    return std::isfinite(element.reals()[0]) ? std::optional(bits_at(element, 0)) : std::nullopt;
  }
  const std::string text = json.is_string() ? json.get<std::string>() : "";
  if (text.starts_with("0x")) {
    const auto bits = parse_whole<uint64_t>(text.substr(2), 16);
    return bits && std::cmp_less_equal(std::bit_width(*bits), 8 * size_of(dtype)) ? bits
                                                                                  : std::nullopt;
  }
  if (!contains({"NaN", "Infinity", "-Infinity", "-0"}, text)) return std::nullopt;
  return bits_at(Array::of_reals(dtype, {}, {std::strtod(text.c_str(), nullptr)}), 0);
}

reference::Bytes read_data(const Json& data, Dtype dtype) {
  const int64_t size = size_of(dtype);
  reference::Bytes bytes(data.size() * size);
  for (size_t i = 0; i < data.size(); ++i) {
    const auto bits = is_floating(dtype) ? read_real(data[i], dtype) : read_whole(data[i], dtype);
    if (!bits) {
      throw UsageError(fmt::format("data[{}] is {}, which is no {}", i,
                                   excerpt(to_text(data[i]), 40), name_of(dtype)));
    }
    std::memcpy(&bytes[i * size], &*bits, size);
  }
  return bytes;
}

}  // namespace

const Names& dtype_names() {
  static const Names names = {"float32", "float64", "float16", "bfloat16", "int64",
                              "int32",   "int8",    "uint8",   "bool"};
  return names;
}

Dtype dtype_named(std::string_view name) {
  if (const auto dtype = find_dtype(name)) return *dtype;
  throw UsageError(unknown("dtype", name, dtype_names()));
}

Json with_bytes(const Array& array) {
  Json json;
  json.emplace("dtype", name_of(array.dtype()));
  json.emplace("shape", array.shape());
  json.emplace("bytes", Json::binary(array.bytes()));
  return json;
}

Json with_data(const Array& array) {
  return {{"dtype", name_of(array.dtype())},
          {"shape", array.shape()},
          {"data", is_floating(array.dtype()) ? reals_to_json(array) : wholes_to_json(array)}};
}

Array to_array(const Json& json) {
  static const Names allowed = {"dtype", "shape", "data", "bytes", "stride"};
  const Fields fields(json, allowed);
  const Dtype dtype = dtype_named(fields.text("dtype"));
  const Ints shape = fields.integers("shape", 0, INT32_MAX);
  const bool raw = fields.has("bytes") && json["bytes"].is_binary();
  double span = 1;
  for (const int64_t size : shape) span *= static_cast<double>(std::max<int64_t>(size, 1));
  if (shape.size() > 16 || span > static_cast<double>(raw ? INT32_MAX : kMaxElements)) {
    throw UsageError("the shape is past the limit of 16 dimensions or " +
                     counted(kMaxElements, "element"));
  }
  const int64_t count = count_of(shape);
  const auto given = raw ? std::ssize(json["bytes"].get_binary()) : std::ssize(fields.list("data"));
  if (given != count * (raw ? size_of(dtype) : 1)) {
    throw UsageError(fmt::format("shape {} holds {}, but there are {}", shape,
                                 counted(count, "element"),
                                 counted(given, raw ? "byte" : "value")));
  }
  if (raw) return {dtype, shape, json["bytes"].get_binary()};
  return {dtype, shape, read_data(fields.list("data"), dtype)};
}

std::string describe_type(std::string_view dtype, const Ints& shape) {
  return fmt::format("{}{}", dtype, shape);
}

std::string describe_values(const Array& array, int64_t limit, int digits) {
  const Json shown = with_data(array.flattened().narrow(0, 0, std::min(limit, array.numel())));
  Names items;
  for (const Json& item : shown["data"]) {
    if (item.is_number_float()) {
      const std::string whole = array.dtype() == Dtype::kFloat64
                                    ? fmt::to_string(item.get<double>())
                                    : fmt::to_string(item.get<float>());
      const std::string rounded = fmt::format("{:.{}g}", item.get<double>(), digits);
      items.push_back(rounded.size() + 1 < whole.size() ? rounded : whole);
    } else if (item.is_string() && item.get<std::string>().starts_with("0x")) {
      items.emplace_back("NaN");
    } else {
      items.push_back(item.is_string() ? item.get<std::string>() : to_text(item));
    }
  }
  if (array.numel() > limit) items.emplace_back("...");
  return fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace rankcheck::harness
