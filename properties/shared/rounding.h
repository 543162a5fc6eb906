// Internal. How far rounding alone may part what the ranks compute from what one process does.
#pragma once

#include <rankcheck/harness/data/json.h>

namespace rankcheck::properties {

// A result counts as a pass only if rounding could hide no more than this share of it.
constexpr double kMaxBlur = 0.2;

// Two vectors may differ by `share` of their length, plus `jolts` times what one process's result
// moves when its inputs move by a rounding error. The second term covers code that magnifies such
// errors.
struct Precision {
  const char* name;
  double epsilon;
  double share;
  double jolts;

  // `gain` is how far the result moves, divided by the share that the inputs moved by.
  double allowed(double length, double gain) const {
    return share * length + jolts * epsilon * gain;
  }
};

// Finest first.
constexpr std::array<Precision, 4> kPrecisions = {{{"float64", 0x1p-52, 0x1p-26, 64},
                                                   {"float32", 0x1p-23, 0x1p-15, 16},
                                                   {"float16", 0x1p-10, 0x1p-8, 4},
                                                   {"bfloat16", 0x1p-7, 0x1p-5, 2}}};
constexpr size_t kFloat32 = 1;

// The position in kPrecisions of the coarsest in a list of dtypes.
size_t coarsest_in(const harness::Json& dtypes);

// Ranks may exchange a count in float32. Anything coarser that only they use is a difference.
inline size_t shared_precision(size_t on_one, size_t on_ranks) {
  return std::max(on_one, std::min(on_ranks, kFloat32));
}

// From `a` to `factor` times `b`. Infinite if they cannot be compared.
double distance_between(const std::vector<double>& a, const std::vector<double>& b,
                        double factor = 1);
double length_of(const std::vector<double>& values);

}  // namespace rankcheck::properties
