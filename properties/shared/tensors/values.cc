#include <rankcheck/properties/shared/tensors/values.h>

#include <cmath>
#include <limits>

namespace rankcheck::properties {
namespace {

// The finishing step of SplitMix64.
uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

constexpr uint64_t kStep = 0x9E3779B97F4A7C15;

// Sets element i to make(zero of the element's type, i, random bits).
template <typename Make>
Array generate(const Ints& shape, Dtype dtype, const Recipe& recipe,
                    uint64_t purpose, Make make) {
  Array tensor = harness::empty_tensor(shape, dtype);
  const uint64_t key = mix(mix(mix(recipe.seed * kStep + purpose) + recipe.call) + recipe.rank);
  const auto fill = [&]<typename T>(T zero) {
    auto* elements = static_cast<T*>(tensor.data_ptr());
    for (int64_t i = 0; i < tensor.numel(); ++i) {
      elements[i] = static_cast<T>(make(zero, i, mix(key + (i + 1) * kStep)));
    }
  };
  switch (dtype) {
    case at::kFloat:
      fill(float{});
      break;
    case Dtype::kFloat64:
      fill(double{});
      break;
    case at::kHalf:
      fill(at::Half(0));
      break;
    case at::kBFloat16:
      fill(at::BFloat16(0));
      break;
    case Dtype::kInt64:
      fill(int64_t{});
      break;
    case at::kInt:
      fill(int32_t{});
      break;
    case at::kChar:
      fill(int8_t{});
      break;
    case Dtype::kUint8:
      fill(uint8_t{});
      break;
    default:
      fill(bool{});
      break;
  }
  return tensor;
}

// In [1, 2), with every bit random, and of either sign.
double signed_fraction(uint64_t bits) {
  return ((bits & 1) != 0 ? -1 : 1) * (1 + std::ldexp(static_cast<double>(bits >> 12), -52));
}

template <typename T>
T wide_value(uint64_t bits) {
  if constexpr (std::is_same_v<T, bool>) {
    return (bits & 1) != 0;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(bits);
  } else {
    // Mostly ordinary magnitudes, and now and then any.
    const int reach = (bits >> 1) % 8 == 0 ? std::numeric_limits<T>::max_exponent - 2 : 4;
    return static_cast<T>(
        std::ldexp(signed_fraction(bits), static_cast<int>(mix(bits) % (2 * reach + 1)) - reach));
  }
}

template <typename T>
T special_value(uint64_t bits) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_integral_v<T>) {
    const T choices[] = {0, static_cast<T>(-1), Limits::min(), Limits::max()};
    return choices[bits % std::size(choices)];
  } else {
    const T choices[] = {static_cast<T>(NAN),   static_cast<T>(INFINITY), static_cast<T>(-INFINITY),
                         static_cast<T>(-0.0F), static_cast<T>(0.0F),     static_cast<T>(-1.0F),
                         Limits::max(),         Limits::denorm_min()};
    return choices[bits % std::size(choices)];
  }
}

}  // namespace

const harness::Names& value_styles() {
  static const harness::Names styles = {"plain", "wide", "zeros", "special"};
  return styles;
}

int precision_of(Dtype dtype) {
  switch (dtype) {
    case at::kFloat:
      return 24;
    case Dtype::kFloat64:
      return 53;
    case at::kHalf:
      return 11;
    case at::kBFloat16:
    case Dtype::kUint8:
      return 8;
    case Dtype::kInt64:
      return 63;
    case at::kInt:
      return 31;
    case at::kChar:
      return 7;
    default:
      return 1;
  }
}

Array any_values(const Ints& shape, Dtype dtype, const Recipe& recipe) {
  const bool plain = recipe.style == "plain";
  const bool zeros = recipe.style == "zeros";
  const bool special = recipe.style == "special";
  const int64_t period = (int64_t{1} << std::min(precision_of(dtype), 20)) - 1;
  return generate(shape, dtype, recipe, 1, [&]<typename T>(T zero, int64_t i, uint64_t bits) -> T {
    if (plain && dtype == Dtype::kBool)
      return static_cast<T>(static_cast<float>((recipe.call + recipe.rank + i + 1) % 2));
    if (plain)
      return static_cast<T>(
          static_cast<float>((100 * recipe.call + 10 * recipe.rank + i) % period + 1));
    const uint64_t coin = mix(bits + kStep);
    if (zeros && coin % 4 != 0) return zero;
    return special && coin % 2 == 0 ? special_value<T>(coin / 2) : wide_value<T>(bits);
  });
}

Array summable_values(const Ints& shape, Dtype dtype, const Recipe& recipe,
                           int64_t world) {
  const auto room = static_cast<int64_t>((uint64_t{1} << precision_of(dtype)) - 1);
  // Multiples of the world size stay exact for a subject that divides first.
  const int64_t unit = is_floating(dtype) && room / world / world >= 3 ? world : 1;
  const int64_t bound = std::max<int64_t>(room / world / unit, recipe.rank < room ? 1 : 0);
  const int64_t plain_unit = (world & (world - 1)) == 0 ? 1 : unit;
  const bool plain = recipe.style == "plain";
  const bool zeros = recipe.style == "zeros";
  return generate(shape, dtype, recipe, 2, [&]<typename T>(T, int64_t i, uint64_t bits) -> T {
    const uint64_t coin = mix(bits + kStep);
    int64_t value = static_cast<int64_t>(bits % (static_cast<uint64_t>(bound) + 1)) * unit;
    if (dtype != Dtype::kUint8 && coin % 2 == 0) value = -value;
    if (zeros && coin / 2 % 4 != 0) value = 0;
    if (plain && bound > 0) {
      value =
          (((i + 1) * (1 + 9 * recipe.rank) + 3 * recipe.call - 1) % (bound * unit / plain_unit) +
           1) *
          plain_unit;
    }
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(value);
    } else {
      return static_cast<T>(static_cast<double>(value));
    }
  });
}

Array multipliable_values(const Ints& shape, Dtype dtype, const Recipe& recipe,
                               int64_t world) {
  // Each element may grow on only so many ranks, by under two bits on each.
  const int64_t growing = std::min(precision_of(dtype), 24) / 2;
  const bool plain = recipe.style == "plain";
  const bool zeros = recipe.style == "zeros";
  return generate(shape, dtype, recipe, 3, [&](auto, int64_t i, uint64_t bits) {
    const bool grows = (recipe.rank + i) % world < growing;
    const int64_t size =
        grows
            ? 1 + (plain ? recipe.rank + i + recipe.call + 1 : static_cast<int64_t>(bits >> 8)) % 3
            : 1;
    const bool negative = !plain && dtype != Dtype::kUint8 && (bits & 1) != 0;
    return zeros && (bits >> 1) % 4 == 0 ? 0.0F : static_cast<float>(negative ? -size : size);
  });
}

Array rounding_values(const Ints& shape, Dtype dtype, const Recipe& recipe,
                           int64_t world) {
  return generate(shape, dtype, recipe, 4, [&](auto, int64_t, uint64_t bits) {
    // Near 1, so that a product over many ranks stays in range.
    const double fraction = signed_fraction(bits);
    return std::copysign(
        1 + (std::abs(fraction) - 1.5) * std::min(1.0, 8.0 / static_cast<double>(world)), fraction);
  });
}

}  // namespace rankcheck::properties
