#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/properties/loss/comparison.h>

#include <cmath>

namespace rankcheck::properties {
namespace {

using namespace harness;
using Vector = std::vector<double>;

Vector vector_of(const Json& json) { return to_array(json).reals(); }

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
    on_ranks = std::max(on_ranks, coarsest_in(own.at("dtypes")));
  }

  const size_t on_one = coarsest_in(alone.at("dtypes"));
  const Precision& precision = kPrecisions[shared_precision(on_one, on_ranks)];
  const double moved = distance_between(vector_of(alone.at("nudged")), due);
  const double gain = std::isfinite(moved) ? moved / kPrecisions[on_one].epsilon : 0;
  Comparison comparison{.precision = precision.name,
                        .allowed = precision.allowed(scale, gain),
                        .allowed_in_float64 = kPrecisions[0].allowed(scale, gain),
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
