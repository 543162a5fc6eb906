#include <fmt/format.h>
#include <rankcheck/properties/shared/gradients.h>

#include <cmath>
#include <numeric>

namespace rankcheck::properties {

void Gradients::append(const Gradients& part) {
  got.insert(got.end(), part.got.begin(), part.got.end());
  alone.insert(alone.end(), part.alone.begin(), part.alone.end());
}

double Gradients::ratio() const { return length_of(got) / length_of(alone); }

double Gradients::cosine() const {
  return std::inner_product(got.begin(), got.end(), alone.begin(), 0.0) / length_of(got) /
         length_of(alone);
}

double Gradients::distance(double factor) const { return distance_between(got, alone, factor); }

std::string Gradients::figures() const {
  const double length = length_of(got);
  if (!std::isfinite(length)) return "not finite";
  if (length_of(alone) == 0) return fmt::format("length {:.4g}, where 0 is due", length);
  if (length == 0) return "ratio 0";
  return fmt::format("ratio {:.4g}, cosine {:.7g}", ratio(), cosine());
}

Deviation deviation_of(const Gradients& gradients, double allowed, double world, double scale) {
  const auto is_times = [&](double factor) {
    return gradients.distance(factor) <= allowed * std::abs(factor);
  };
  if (!std::isfinite(gradients.distance(1))) return Deviation::kNotFinite;
  if (length_of(gradients.got) == 0) return Deviation::kNone;
  if (length_of(gradients.alone) <= allowed) return Deviation::kDirection;
  if (is_times(1 / world)) return Deviation::kOneOverWorld;
  if (is_times(world)) return Deviation::kWorld;
  if (is_times(1)) return Deviation::kUnscaled;
  if (gradients.distance(scale) < kSlight * scale * length_of(gradients.alone))
    return Deviation::kSlightly;
  const double factor = gradients.factor();
  const bool is_parallel = gradients.distance(factor) < kSlight * length_of(gradients.got);
  return is_parallel || is_times(factor) ? Deviation::kConstant : Deviation::kDirection;
}

}  // namespace rankcheck::properties
