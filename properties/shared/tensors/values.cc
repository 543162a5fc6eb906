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

constexpr int64_t kSparseness = 128;
constexpr uint64_t kStep = 0x9E3779B97F4A7C15;

// Element i is make(i, random bits), which gives a double or an int64_t.
template <typename Make>
Array generate(const Ints& shape, Dtype dtype, const Recipe& recipe, uint64_t purpose, Make make) {
  const uint64_t key = mix(mix(mix(recipe.seed * kStep + purpose) + recipe.call) +
                           (recipe.style == Style::kAlike ? 0 : recipe.rank));
  std::vector<decltype(make(0, key))> elements(harness::count_of(shape));
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    const bool is_zero = recipe.style == Style::kSparse && i % kSparseness != recipe.seed % 8;
    if (!is_zero) elements[i] = make(i, mix(key + (i + 1) * kStep));
  }
  if constexpr (std::is_same_v<decltype(elements), Ints>) {
    return Array::of_wholes(dtype, shape, elements);
  } else {
    return Array::of_reals(dtype, shape, elements);
  }
}

// In [1, 2), with every bit random, and of either sign.
double signed_fraction(uint64_t bits) {
  return ((bits & 1) != 0 ? -1 : 1) * (1 + std::ldexp(static_cast<double>(bits >> 12), -52));
}

// As std::numeric_limits has it: every float is below 2 to this power.
int max_exponent(Dtype dtype) {
  return dtype == Dtype::kFloat64 ? 1024 : dtype == Dtype::kFloat16 ? 16 : 128;
}

// Mostly ordinary magnitudes, and now and then any.
double wide_real(Dtype dtype, uint64_t bits) {
  const int reach = (bits >> 1) % 8 == 0 ? max_exponent(dtype) - 2 : 4;
  return std::ldexp(signed_fraction(bits), static_cast<int>(mix(bits) % (2 * reach + 1)) - reach);
}

double special_real(Dtype dtype, uint64_t bits) {
  const int precision = precision_of(dtype);
  const double largest = std::ldexp(1 - std::ldexp(1, -precision), max_exponent(dtype));
  const double smallest = std::ldexp(1, 3 - max_exponent(dtype) - precision);
  const double choices[] = {NAN, INFINITY, -INFINITY, -0.0, 0.0, -1.0, largest, smallest};
  return choices[bits % std::size(choices)];
}

int64_t wide_whole(Dtype dtype, uint64_t bits) {
  return static_cast<int64_t>(dtype == Dtype::kBool ? bits & 1 : bits);
}

int64_t special_whole(Dtype dtype, uint64_t bits) {
  const auto largest = static_cast<int64_t>((uint64_t{1} << precision_of(dtype)) - 1);
  const bool has_sign = dtype != Dtype::kUint8 && dtype != Dtype::kBool;
  const int64_t choices[] = {0, -1, has_sign ? -largest - 1 : 0, largest};
  return choices[bits % std::size(choices)];
}

}  // namespace

const harness::Names& value_styles() {
  static const harness::Names styles = {"plain",    "wide",   "zeros", "special",
                                        "rounding", "sparse", "alike"};
  return styles;
}

Array any_values(const Ints& shape, Dtype dtype, const Recipe& recipe) {
  if (recipe.style == Style::kRounding && is_floating(dtype))
    return rounding_values(shape, dtype, recipe, 1);
  const bool plain = recipe.style == Style::kPlain;
  const bool zeros = recipe.style == Style::kZeros;
  const bool special = recipe.style == Style::kSpecial;
  const int64_t period = (int64_t{1} << std::min(precision_of(dtype), 20)) - 1;
  const auto make = [&](auto wide_value, auto special_value) {
    return generate(shape, dtype, recipe, 1,
                    [&](int64_t i, uint64_t bits) -> decltype(wide_value(dtype, bits)) {
                      if (plain && dtype == Dtype::kBool)
                        return (recipe.call + recipe.rank + i + 1) % 2;
                      if (plain) return (100 * recipe.call + 10 * recipe.rank + i) % period + 1;
                      const uint64_t coin = mix(bits + kStep);
                      if (zeros && coin % 4 != 0) return 0;
                      return special && coin % 2 == 0 ? special_value(dtype, coin / 2)
                                                      : wide_value(dtype, bits);
                    });
  };
  return is_floating(dtype) ? make(wide_real, special_real) : make(wide_whole, special_whole);
}

Array summable_values(const Ints& shape, Dtype dtype, const Recipe& recipe, int64_t world) {
  const auto room = static_cast<int64_t>((uint64_t{1} << precision_of(dtype)) - 1);
  // Multiples of the world size stay exact for a subject that divides first.
  const int64_t unit = is_floating(dtype) && room / world / world >= 3 ? world : 1;
  const int64_t bound = std::max<int64_t>(room / world / unit, recipe.rank < room ? 1 : 0);
  const int64_t plain_unit = (world & (world - 1)) == 0 ? 1 : unit;
  const bool plain = recipe.style == Style::kPlain;
  const bool zeros = recipe.style == Style::kZeros;
  return generate(shape, dtype, recipe, 2, [&](int64_t i, uint64_t bits) {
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
    return value;
  });
}

Array multipliable_values(const Ints& shape, Dtype dtype, const Recipe& recipe, int64_t world) {
  // Each element may grow on only so many ranks, by under two bits on each.
  const int64_t growing = std::min(precision_of(dtype), 24) / 2;
  const bool plain = recipe.style == Style::kPlain;
  const bool zeros = recipe.style == Style::kZeros;
  return generate(shape, dtype, recipe, 3, [&](int64_t i, uint64_t bits) {
    const bool grows = (recipe.rank + i) % world < growing;
    const int64_t size =
        grows
            ? 1 + (plain ? recipe.rank + i + recipe.call + 1 : static_cast<int64_t>(bits >> 8)) % 3
            : 1;
    const bool negative = !plain && dtype != Dtype::kUint8 && (bits & 1) != 0;
    return zeros && (bits >> 1) % 4 == 0 ? 0 : negative ? -size : size;
  });
}

Array rounding_values(const Ints& shape, Dtype dtype, const Recipe& recipe, int64_t world) {
  return generate(shape, dtype, recipe, 4, [&](int64_t, uint64_t bits) {
    // Near 1, so that a product over many ranks stays in range.
    const double fraction = signed_fraction(bits);
    return std::copysign(
        1 + (std::abs(fraction) - 1.5) * std::min(1.0, 8.0 / static_cast<double>(world)), fraction);
  });
}

}  // namespace rankcheck::properties
