// Internal. The values of generated tensors. Saved cases name them by style and seed, so the same
// arguments must give the same tensor in every release.
#pragma once

#include <rankcheck/harness/data/arrays.h>

namespace rankcheck::properties {

using harness::Array;
using harness::Arrays;
using harness::Dtype;
using harness::Ints;

// kPlain counts up, for cases that people read. kWide uses the dtype's whole precision. kZeros is
// mostly zero. kSpecial mixes in NaN, the infinities, -0, -1 and the extremes. kRounding is only
// for reductions: general floats, whose result is held to an error bound.
enum class Style { kPlain, kWide, kZeros, kSpecial, kRounding };
// Their names, without the last and with it.
const harness::Names& value_styles();
const harness::Names& reduction_styles();

struct Recipe {
  Style style = Style::kPlain;
  int64_t seed = 0;
  int64_t call = 0;
  int64_t rank = 0;
};

// For data that is only moved.
Array any_values(const Ints& shape, Dtype dtype, const Recipe& recipe);

// Whole numbers whose sum and mean over `world` ranks are exact, in any order.
Array summable_values(const Ints& shape, Dtype dtype, const Recipe& recipe, int64_t world);

// Numbers whose product over `world` ranks is exact, in any order.
Array multipliable_values(const Ints& shape, Dtype dtype, const Recipe& recipe, int64_t world);

// Floats of either sign that round when added or multiplied, but never overflow.
Array rounding_values(const Ints& shape, Dtype dtype, const Recipe& recipe, int64_t world);

}  // namespace rankcheck::properties
