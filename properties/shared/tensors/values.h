// Internal. The values of generated tensors. Saved cases name them by style and seed, so the same
// arguments must give the same tensor in every release.
#pragma once

#include <rankcheck/harness/data/arrays.h>

namespace rankcheck::properties {

using harness::Array;
using harness::Arrays;
using harness::Dtype;
using harness::Ints;

enum class Style {
  kPlain,     // counts up, for cases that people read
  kWide,      // uses the dtype's whole precision, and now and then its whole range
  kZeros,     // is mostly zero
  kSpecial,   // mixes in NaN, the infinities, -0, -1 and the extremes
  kRounding,  // is general floats near 1, whose reduction is held to an error bound
  kSparse,    // is zero in all but a few places, which are the same on every rank
  kAlike,     // is the same on every rank
};
const harness::Names& value_styles();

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
