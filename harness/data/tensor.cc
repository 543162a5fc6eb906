#include <ATen/EmptyTensor.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/tensor.h>

#include <charconv>
#include <cmath>
#include <cstring>

namespace rankcheck::harness {
namespace {

constexpr std::pair<std::string_view, at::ScalarType> kDtypes[] = {
    {"float32", at::kFloat},     {"float64", at::kDouble}, {"float16", at::kHalf},
    {"bfloat16", at::kBFloat16}, {"int64", at::kLong},     {"int32", at::kInt},
    {"int8", at::kChar},         {"uint8", at::kByte},     {"bool", at::kBool},
    {"int16", at::kShort}};

constexpr int64_t kExactInJson = int64_t{1} << 53;

// Calls `visit` with a pointer to the tensor's first element, of its own type.
template <typename Visit>
void with_elements(const at::Tensor& tensor, Visit visit) {
  void* data = tensor.data_ptr();
  switch (tensor.scalar_type()) {
    case at::kFloat:
      return visit(static_cast<float*>(data));
    case at::kDouble:
      return visit(static_cast<double*>(data));
    case at::kHalf:
      return visit(static_cast<at::Half*>(data));
    case at::kBFloat16:
      return visit(static_cast<at::BFloat16*>(data));
    case at::kLong:
      return visit(static_cast<int64_t*>(data));
    case at::kInt:
      return visit(static_cast<int32_t*>(data));
    case at::kShort:
      return visit(static_cast<int16_t*>(data));
    case at::kChar:
      return visit(static_cast<int8_t*>(data));
    case at::kByte:
    case at::kBool:
      return visit(static_cast<uint8_t*>(data));
    default:
      throw UsageError("tensors of " + name_of(tensor.scalar_type()) + " are not supported");
  }
}

template <typename T>
uint64_t bits_of(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

template <typename T>
Json element_to_json(T element) {
  if constexpr (std::is_integral_v<T>) {
    const int64_t value = +element;
    return value >= -kExactInJson && value <= kExactInJson ? Json(value)
                                                           : Json(std::to_string(value));
  } else {
    const auto value = static_cast<double>(element);
    if (std::isnan(value)) {
      if (bits_of(element) == bits_of(static_cast<T>(NAN))) return "NaN";
      return fmt::format("{:#x}", bits_of(element));
    }
    if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
    return value == 0 && std::signbit(value) ? Json("-0") : Json(value);
  }
}

template <typename Number>
bool parse_whole(std::string_view text, Number& number, int base) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(&*text.begin(), end, number, base);
  return result.ec == std::errc() && result.ptr == end;
}

template <typename T>
bool element_from_json(const Json& json, T& element) {
  const std::string text = json.is_string() ? json.get<std::string>() : "";
  if constexpr (std::is_integral_v<T>) {
    int64_t value = 0;
    if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX) return false;
    if (json.is_number_integer()) {
      value = json;
    } else if (text.empty() || !parse_whole(text, value, 10)) {
      return false;
    }
    element = static_cast<T>(value);
    return std::in_range<T>(value);
  } else if (uint64_t bits = 0; text.size() > 2 && text.starts_with("0x")) {
    if (!parse_whole(text.substr(2), bits, 16)) return false;
    std::memcpy(static_cast<void*>(&element), &bits, sizeof element);
    return bits_of(element) == bits;
  } else if (json.is_number()) {
    element = static_cast<T>(json.get<double>());
    return std::isfinite(static_cast<double>(element));
  } else {
    if (!contains({"NaN", "Infinity", "-Infinity", "-0"}, text)) return false;
    element = static_cast<T>(std::strtod(text.c_str(), nullptr));
    return true;
  }
}

void read_data(const Json& data, const at::Tensor& tensor) {
  const bool is_bool = tensor.scalar_type() == at::kBool;
  with_elements(tensor, [&](auto* elements) {
    for (int64_t i = 0; i < tensor.numel(); ++i) {
      const Json& item = data[i];
      const bool read = is_bool && item.is_boolean()
                            ? element_from_json(Json(item.get<bool>() ? 1 : 0), elements[i])
                            : element_from_json(item, elements[i]);
      if (!read || (is_bool && bits_of(elements[i]) > 1)) {
        throw UsageError(fmt::format("data[{}] is {}, which is no {}", i,
                                     excerpt(to_text(item), 40), name_of(tensor.scalar_type())));
      }
    }
  });
}

at::Tensor plain(const at::Tensor& tensor) {
  const bool ready = tensor.is_cpu() && tensor.is_contiguous() && !tensor.is_neg();
  return ready ? tensor : tensor.detach().cpu().resolve_neg().contiguous();
}

}  // namespace

const Names& dtype_names() {
  static const Names names = {"float32", "float64", "float16", "bfloat16", "int64",
                              "int32",   "int8",    "uint8",   "bool"};
  return names;
}

std::optional<at::ScalarType> find_dtype(std::string_view name) {
  for (const auto& [known, dtype] : kDtypes) {
    if (known == name) return dtype;
  }
  return std::nullopt;
}

at::ScalarType dtype_named(std::string_view name) {
  if (const auto dtype = find_dtype(name)) return *dtype;
  throw UsageError(unknown("dtype", name, dtype_names()));
}

std::string name_of(at::ScalarType dtype) {
  for (const auto& [name, known] : kDtypes) {
    if (known == dtype) return std::string(name);
  }
  return c10::toString(dtype);
}

at::Tensor empty_tensor(at::IntArrayRef shape, at::ScalarType dtype) {
  return at::Tensor(at::detail::empty_cpu(shape, dtype));
}

Json bytes_of(const at::Tensor& tensor) {
  const at::Tensor source = plain(tensor);
  const auto* first = static_cast<const uint8_t*>(source.const_data_ptr());
  return Json::binary({first, first + source.nbytes()});
}

Json with_bytes(const at::Tensor& tensor) {
  Json json;
  json.emplace("dtype", name_of(tensor.scalar_type()));
  json.emplace("shape", tensor.sizes().vec());
  json.emplace("bytes", bytes_of(tensor));
  return json;
}

Json with_data(const at::Tensor& tensor) {
  const at::Tensor source = plain(tensor);
  Json data = Json::array();
  with_elements(source, [&](const auto* elements) {
    for (int64_t i = 0; i < source.numel(); ++i) {
      const bool is_bool = source.scalar_type() == at::kBool && bits_of(elements[i]) <= 1;
      data.push_back(is_bool ? Json(bits_of(elements[i]) == 1) : element_to_json(elements[i]));
    }
  });
  return {{"dtype", name_of(tensor.scalar_type())},
          {"shape", tensor.sizes().vec()},
          {"data", std::move(data)}};
}

at::Tensor to_tensor(const Json& json) {
  static const Names allowed = {"dtype", "shape", "data", "bytes", "stride"};
  const Fields fields(json, allowed);
  const at::ScalarType dtype = dtype_named(fields.text("dtype"));
  const Ints shape = fields.integers("shape", 0, INT32_MAX);
  const bool raw = fields.has("bytes") && json["bytes"].is_binary();
  double span = 1;
  for (const int64_t size : shape) span *= static_cast<double>(std::max<int64_t>(size, 1));
  if (shape.size() > 16 || span > static_cast<double>(raw ? INT32_MAX : kMaxElements)) {
    throw UsageError("the shape is past the limit of 16 dimensions or " +
                     counted(kMaxElements, "element"));
  }
  const int64_t count = c10::multiply_integers(shape);
  const size_t given = raw ? json["bytes"].get_binary().size() : fields.list("data").size();
  if (given != count * (raw ? c10::elementSize(dtype) : 1)) {
    throw UsageError(fmt::format("shape {} holds {}, but there are {}", shape,
                                 counted(count, "element"),
                                 counted(std::ptrdiff_t(given), raw ? "byte" : "value")));
  }
  at::Tensor tensor = empty_tensor(shape, dtype);
  if (!raw) {
    read_data(fields.list("data"), tensor);
  } else if (given > 0) {
    std::memcpy(tensor.data_ptr(), json["bytes"].get_binary().data(), given);
  }
  return tensor;
}

bool same_bits(const at::Tensor& a, const at::Tensor& b) {
  if (a.dtype() != b.dtype() || a.sizes() != b.sizes()) return false;
  return a.numel() == 0 ||
         std::memcmp(plain(a).const_data_ptr(), plain(b).const_data_ptr(), a.nbytes()) == 0;
}

std::string describe_type(std::string_view dtype, at::IntArrayRef shape) {
  return fmt::format("{}{}", dtype, shape.vec());
}

std::string describe_values(const at::Tensor& tensor, int64_t limit) {
  const Json shown = with_data(tensor.flatten().slice(0, 0, limit));
  Names items;
  for (const Json& item : shown["data"]) {
    if (item.is_number_float()) {
      items.push_back(tensor.scalar_type() == at::kDouble ? fmt::to_string(item.get<double>())
                                                          : fmt::to_string(item.get<float>()));
    } else {
      items.push_back(item.is_string() ? item.get<std::string>() : to_text(item));
    }
  }
  if (tensor.numel() > limit) items.emplace_back("...");
  return fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace rankcheck::harness
