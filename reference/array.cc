#include <rankcheck/reference/array.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <stdexcept>

namespace rankcheck::reference {
namespace {

struct DtypeFacts {
  std::string_view name;
  int64_t size;
  int precision;
};

// In the order of Dtype.
constexpr DtypeFacts kDtypes[] = {{"float32", 4, 24}, {"float64", 8, 53}, {"float16", 2, 11},
                                  {"bfloat16", 2, 8}, {"int64", 8, 63},   {"int32", 4, 31},
                                  {"int8", 1, 7},     {"uint8", 1, 8},    {"bool", 1, 1},
                                  {"int16", 2, 15}};

const DtypeFacts& facts_of(Dtype dtype) { return kDtypes[static_cast<int>(dtype)]; }

double from_float16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(1024 + fraction, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

uint16_t to_float16(float value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | 0x7E00;
  const float size = std::min(std::abs(value), 65536.0F);
  // Subnormal numbers have the step of the smallest normal ones, and a carry raises the exponent.
  const int exponent = std::max(std::ilogb(std::max(size, 0x1p-24F)), -14);
  return sign | (((exponent + 14) << 10) + std::lrint(std::ldexp(size, 10 - exponent)));
}

double from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t to_bfloat16(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

template <typename Element, typename Value, typename Convert = std::identity>
Bytes stored(const std::vector<Value>& values, Convert convert = {}) {
  Bytes bytes(values.size() * sizeof(Element));
  for (size_t i = 0; i < values.size(); ++i) {
    const auto element = static_cast<Element>(convert(values[i]));
    std::memcpy(&bytes[i * sizeof element], &element, sizeof element);
  }
  return bytes;
}

template <typename Value, typename Element, typename Convert = std::identity>
std::vector<Value> loaded(const Bytes& bytes, Convert convert = {}) {
  std::vector<Value> values(bytes.size() / sizeof(Element));
  for (size_t i = 0; i < values.size(); ++i) {
    Element element;
    std::memcpy(&element, &bytes[i * sizeof element], sizeof element);
    values[i] = static_cast<Value>(+convert(element));
  }
  return values;
}

void require_filled(Dtype dtype, const Shape& shape, const Bytes& bytes) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }) ||
      std::ssize(bytes) != count_of(shape) * size_of(dtype)) {
    throw std::invalid_argument("an array's bytes do not match its shape");
  }
}

}  // namespace

std::string name_of(Dtype dtype) { return std::string(facts_of(dtype).name); }

std::optional<Dtype> find_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kDtypes, name, &DtypeFacts::name);
  if (found == std::end(kDtypes)) return std::nullopt;
  return static_cast<Dtype>(found - kDtypes);
}

int64_t size_of(Dtype dtype) { return facts_of(dtype).size; }

bool is_floating(Dtype dtype) { return dtype <= Dtype::kBFloat16; }

int precision_of(Dtype dtype) { return facts_of(dtype).precision; }

int64_t count_of(const Shape& shape) {
  uint64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return static_cast<int64_t>(count);
}

Array::Array(Dtype dtype, Shape shape, Bytes bytes)
    : dtype_(dtype),
      shape_(std::move(shape)),
      bytes_(std::make_shared<const Bytes>(std::move(bytes))) {
  require_filled(dtype_, shape_, *bytes_);
}

Array Array::of_reals(Dtype dtype, Shape shape, const std::vector<double>& values) {
  switch (dtype) {
    case Dtype::kFloat32:
      return {dtype, std::move(shape), stored<float>(values)};
    case Dtype::kFloat64:
      return {dtype, std::move(shape), stored<double>(values)};
    case Dtype::kFloat16:
      return {dtype, std::move(shape), stored<uint16_t>(values, to_float16)};
    case Dtype::kBFloat16:
      return {dtype, std::move(shape), stored<uint16_t>(values, to_bfloat16)};
    default:
      return of_wholes(dtype, std::move(shape), {values.begin(), values.end()});
  }
}

Array Array::of_wholes(Dtype dtype, Shape shape, const std::vector<int64_t>& values) {
  switch (dtype) {
    case Dtype::kInt64:
      return {dtype, std::move(shape), stored<int64_t>(values)};
    case Dtype::kInt32:
      return {dtype, std::move(shape), stored<int32_t>(values)};
    case Dtype::kInt16:
      return {dtype, std::move(shape), stored<int16_t>(values)};
    case Dtype::kInt8:
    case Dtype::kUint8:
      return {dtype, std::move(shape), stored<uint8_t>(values)};
    case Dtype::kBool:
      return {dtype, std::move(shape), stored<bool>(values)};
    default:
      return of_reals(dtype, std::move(shape), {values.begin(), values.end()});
  }
}

std::vector<double> Array::reals() const {
  switch (dtype_) {
    case Dtype::kFloat32:
      return loaded<double, float>(*bytes_);
    case Dtype::kFloat64:
      return loaded<double, double>(*bytes_);
    case Dtype::kFloat16:
      return loaded<double, uint16_t>(*bytes_, from_float16);
    case Dtype::kBFloat16:
      return loaded<double, uint16_t>(*bytes_, from_bfloat16);
    default:
      const std::vector<int64_t> values = wholes();
      return {values.begin(), values.end()};
  }
}

std::vector<int64_t> Array::wholes() const {
  switch (dtype_) {
    case Dtype::kInt64:
      return loaded<int64_t, int64_t>(*bytes_);
    case Dtype::kInt32:
      return loaded<int64_t, int32_t>(*bytes_);
    case Dtype::kInt16:
      return loaded<int64_t, int16_t>(*bytes_);
    case Dtype::kInt8:
      return loaded<int64_t, int8_t>(*bytes_);
    case Dtype::kUint8:
    case Dtype::kBool:
      return loaded<int64_t, uint8_t>(*bytes_);
    default:
      const std::vector<double> values = reals();
      return {values.begin(), values.end()};
  }
}

Array Array::to(Dtype dtype) const {
  if (dtype == dtype_) return *this;
  return is_floating(dtype_) ? of_reals(dtype, shape_, reals())
                             : of_wholes(dtype, shape_, wholes());
}

Array Array::viewed(Dtype dtype, Shape shape) const {
  require_filled(dtype, shape, *bytes_);
  Array view = *this;
  view.dtype_ = dtype;
  view.shape_ = std::move(shape);
  return view;
}

Array Array::unsqueezed(int64_t dim) const {
  Shape shape = shape_;
  shape.push_back(1);
  std::rotate(shape.begin() + dim, shape.end() - 1, shape.end());
  return reshaped(std::move(shape));
}

Array Array::merged(int64_t dim) const {
  Shape shape = shape_;
  shape.at(dim + 1) *= shape[dim];
  shape.erase(shape.begin() + dim);
  return reshaped(std::move(shape));
}

Array Array::unmerged(int64_t dim, int64_t parts) const {
  Shape shape = shape_;
  shape.at(dim) /= parts;
  shape.insert(shape.begin() + dim, parts);
  return reshaped(std::move(shape));
}

Array Array::narrow(int64_t dim, int64_t start, int64_t length) const {
  if (dim < 0 || dim >= this->dim() || start < 0 || length < 0 || start + length > shape_[dim]) {
    throw std::invalid_argument("a part lies outside its array");
  }
  const int64_t entry = count_of({shape_.begin() + dim + 1, shape_.end()}) * size_of(dtype_);
  Bytes part;
  for (int64_t at = 0; at < std::ssize(*bytes_); at += shape_[dim] * entry) {
    const auto first = bytes_->begin() + at + start * entry;
    part.insert(part.end(), first, first + length * entry);
  }
  Shape shape = shape_;
  shape[dim] = length;
  return {dtype_, std::move(shape), std::move(part)};
}

Arrays Array::split(const std::vector<int64_t>& lengths, int64_t dim) const {
  Arrays parts;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    parts.push_back(narrow(dim, start, length));
    start += length;
  }
  return parts;
}

bool same_bits(const Array& a, const Array& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && a.bytes() == b.bytes();
}

bool same_values(const Array& a, const Array& b) {
  if (same_bits(a, b)) return true;
  if (a.shape() != b.shape()) return false;
  if (!is_floating(a.dtype()) && !is_floating(b.dtype())) return a.wholes() == b.wholes();
  return std::ranges::equal(a.reals(), b.reals(), [](double x, double y) {
    return x == y || (std::isnan(x) && std::isnan(y));
  });
}

}  // namespace rankcheck::reference
