#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/properties/loss/comparison.h>

#include <cmath>
#include <numeric>

namespace rankcheck::properties {
namespace {

using namespace harness;
using Vector = std::vector<double>;

// Two gradients may differ by `share` of their length, plus `jolts` times what one process's
// gradient moves when the model moves by a rounding error. The second term covers a loss that
// magnifies such errors.
struct Precision {
  const char* name;
  double epsilon;
  double share;
  double jolts;
};

// Finest first.
constexpr std::array<Precision, 4> kPrecisions = {{{"float64", 0x1p-52, 0x1p-26, 64},
                                                   {"float32", 0x1p-23, 0x1p-15, 16},
                                                   {"float16", 0x1p-10, 0x1p-8, 4},
                                                   {"bfloat16", 0x1p-7, 0x1p-5, 2}}};
constexpr size_t kFloat32 = 1;

size_t precision_in(const Json& step) {
  size_t coarsest = 0;
  for (size_t index = 0; index < kPrecisions.size(); ++index) {
    if (std::ranges::count(step.at("dtypes"), Json(kPrecisions[index].name)) > 0) coarsest = index;
  }
  return coarsest;
}

Vector vector_of(const Json& json) { return to_array(json).reals(); }

// Infinite if they cannot be compared.
double distance_between(const Vector& a, const Vector& b, double factor = 1) {
  if (a.size() != b.size()) return INFINITY;
  double distance = 0;
  for (size_t i = 0; i < a.size(); ++i) distance = std::hypot(distance, a[i] - factor * b[i]);
  return std::isnan(distance) ? INFINITY : distance;
}

const Json& step_of(const RankRecord& rank, size_t step) {
  return rank.result.at("steps").at(step);
}

// `scale` is the length of the longest one-process gradient of the case. A step whose terms cancel
// has a short gradient, but the rounding errors of a long one.
Comparison compare(const Observation& observation, size_t step, double scale) {
  const Json& alone = step_of(observation[0].ranks[0], step);
  const Vector due = vector_of(alone.at("gradient"));
  if (!alone.at("finite").get<bool>() || !std::isfinite(length_of(due)))
    return {Comparison::kNotFinite};

  const std::vector<RankRecord>& ranks = observation.back().ranks;
  Vector got(due.size());
  size_t on_ranks = 0;
  bool communicates = false;
  for (const RankRecord& rank : ranks) {
    const Json& own = step_of(rank, step);
    if (own.at("parameters") != alone.at("parameters")) return {Comparison::kOtherParameters};
    const Vector gradient = vector_of(own.at("gradient"));
    for (size_t i = 0; i < got.size(); ++i)
      got[i] +=
          gradient.size() == got.size() ? gradient[i] / static_cast<double>(ranks.size()) : NAN;
    communicates = communicates || own.value("communicates", true);
    on_ranks = std::max(on_ranks, precision_in(own));
  }

  // Ranks may exchange a count in float32. Anything coarser that only they use is a difference.
  const size_t on_one = precision_in(alone);
  const Precision& precision = kPrecisions[std::max(on_one, std::min(on_ranks, kFloat32))];
  const double moved = distance_between(vector_of(alone.at("nudged")), due);
  const double gain = std::isfinite(moved) ? moved / kPrecisions[on_one].epsilon : 0;
  const auto allowed = [&](const Precision& at) {
    return at.share * scale + at.jolts * at.epsilon * gain;
  };
  Comparison comparison{.precision = precision.name,
                        .allowed = allowed(precision),
                        .allowed_in_float64 = allowed(kPrecisions[0]),
                        .draws = alone.at("draws").get<bool>(),
                        .communicates = communicates};
  if (on_ranks > std::max(on_one, kFloat32))
    comparison.ranks_precision = kPrecisions[on_ranks].name;
  // A random loss moves by much more than a jolt, so the jolt says nothing here.
  for (const Json& again : alone.at("others")) {
    if (distance_between(vector_of(again), due) > precision.share * scale)
      comparison.state = Comparison::kRandom;
  }
  std::ptrdiff_t start = 0;
  for (const Json& parameter : alone.at("parameters")) {
    const auto stop = start + parameter.at("size").get<std::ptrdiff_t>();
    comparison.parameters.push_back({parameter.at("name"),
                                     {got.begin() + start, got.begin() + stop},
                                     {due.begin() + start, due.begin() + stop}});
    start = stop;
  }
  return comparison;
}

}  // namespace

double length_of(const Vector& values) { return distance_between(values, values, 0); }

double Gradients::ratio() const { return length_of(got) / length_of(alone); }

double Gradients::cosine() const {
  return std::inner_product(got.begin(), got.end(), alone.begin(), 0.0) / length_of(got) /
         length_of(alone);
}

double Gradients::distance(double factor) const { return distance_between(got, alone, factor); }

double Comparison::length() const {
  double length = 0;
  for (const Gradients& each : parameters) length = std::hypot(length, length_of(each.alone));
  return length;
}

double Comparison::distance(double factor) const {
  double distance = 0;
  for (const Gradients& each : parameters) distance = std::hypot(distance, each.distance(factor));
  return distance;
}

std::vector<Comparison> compare_steps(const Observation& observation) {
  const Json& steps = observation[0].ranks[0].result.at("steps");
  double scale = 0;
  for (const Json& step : steps) {
    const double length = length_of(vector_of(step.at("gradient")));
    if (std::isfinite(length)) scale = std::max(scale, length);
  }
  std::vector<Comparison> comparisons;
  for (size_t step = 0; step < steps.size(); ++step)
    comparisons.push_back(compare(observation, step, scale));
  return comparisons;
}

}  // namespace rankcheck::properties
