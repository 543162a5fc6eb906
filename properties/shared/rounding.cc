#include <rankcheck/properties/shared/rounding.h>

#include <cmath>

namespace rankcheck::properties {

size_t coarsest_in(const harness::Json& dtypes) {
  size_t coarsest = 0;
  for (size_t index = 0; index < kPrecisions.size(); ++index) {
    if (std::ranges::count(dtypes, harness::Json(kPrecisions[index].name)) > 0) coarsest = index;
  }
  return coarsest;
}

double distance_between(const std::vector<double>& a, const std::vector<double>& b, double factor) {
  if (a.size() != b.size()) return INFINITY;
  double distance = 0;
  for (size_t i = 0; i < a.size(); ++i) distance = std::hypot(distance, a[i] - factor * b[i]);
  return std::isnan(distance) ? INFINITY : distance;
}

double length_of(const std::vector<double>& values) { return distance_between(values, values, 0); }

}  // namespace rankcheck::properties
