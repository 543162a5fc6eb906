// Internal. The plain array that the oracle, the hub and the properties work on.
//
// It stands in for a tensor wherever values are only generated or judged, so that the checker needs
// no libtorch and cannot share a mistake with it. An array is row-major and never changes once it
// is made, so copies share their bytes and are cheap.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankcheck::reference {

enum class Dtype {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kInt64,
  kInt32,
  kInt8,
  kUint8,
  kBool,
  kInt16,
};

// As torch spells it: "float32".
std::string name_of(Dtype dtype);
std::optional<Dtype> find_dtype(std::string_view name);
// Of one element, in bytes.
int64_t size_of(Dtype dtype);
bool is_floating(Dtype dtype);
// The significant bits of a float, or the value bits of an integer.
int precision_of(Dtype dtype);

using Shape = std::vector<int64_t>;
using Bytes = std::vector<uint8_t>;

// The number of elements.
int64_t count_of(const Shape& shape);

class Array {
 public:
  // No array at all, which stands for a result that is absent.
  Array() = default;
  // Throws std::invalid_argument unless there are as many bytes as the shape holds.
  Array(Dtype dtype, Shape shape, Bytes bytes);

  // Values are converted as torch converts them: a float is rounded to the nearest, by way of
  // float32 for the half types, and an integer wraps round.
  static Array of_reals(Dtype dtype, Shape shape, const std::vector<double>& values);
  static Array of_wholes(Dtype dtype, Shape shape, const std::vector<int64_t>& values);

  bool defined() const { return bytes_ != nullptr; }
  Dtype dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t dim() const { return std::ssize(shape_); }
  int64_t numel() const { return count_of(shape_); }
  const Bytes& bytes() const { return *bytes_; }

  // All elements. `reals` is exact for floats, and `wholes` for the other dtypes.
  std::vector<double> reals() const;
  std::vector<int64_t> wholes() const;

  Array to(Dtype dtype) const;
  // The same bytes, read in another way.
  Array reshaped(Shape shape) const { return viewed(dtype_, std::move(shape)); }
  Array viewed(Dtype dtype, Shape shape) const;
  Array flattened() const { return reshaped({numel()}); }

  // With a new dimension of size 1, with two neighbours merged, or with one split into `parts`.
  Array unsqueezed(int64_t dim) const;
  Array merged(int64_t dim) const;
  Array unmerged(int64_t dim, int64_t parts) const;

  // The `length` entries from `start` along one dimension.
  Array narrow(int64_t dim, int64_t start, int64_t length) const;
  // Consecutive parts of these lengths.
  std::vector<Array> split(const std::vector<int64_t>& lengths, int64_t dim = 0) const;

 private:
  Dtype dtype_ = Dtype::kFloat32;
  Shape shape_;
  std::shared_ptr<const Bytes> bytes_;
};

using Arrays = std::vector<Array>;

// The same dtype, shape and bytes.
bool same_bits(const Array& a, const Array& b);

// The same shape and numbers: -0 equals 0, and NaN equals NaN.
bool same_values(const Array& a, const Array& b);

}  // namespace rankcheck::reference
