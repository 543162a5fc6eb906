#include <rankcheck/properties/script/mixture.h>

#include <cmath>
#include <numeric>

namespace rankcheck::properties::script {
namespace {

// A sum of the ranks' gradients has less than this share of the difference outside their span.
constexpr double kMostOutside = 1.0 / 3;
constexpr double kLeastUnreduced = 0.1;

class Span {
 public:
  explicit Span(const std::vector<Sketch>& vectors) {
    for (const Sketch& each : vectors) {
      Sketch axis = outside(each);
      const double length = length_of(axis);
      if (!(length > kSlight * length_of(each))) continue;
      for (double& value : axis) value /= length;
      axes_.push_back(std::move(axis));
    }
  }

  double share_outside(const Sketch& vector) const {
    return length_of(outside(vector)) / length_of(vector);
  }

 private:
  Sketch outside(Sketch rest) const {
    for (const Sketch& axis : axes_) {
      const double along = std::inner_product(rest.begin(), rest.end(), axis.begin(), 0.0);
      std::ranges::transform(rest, axis, rest.begin(),
                             [&](double x, double y) { return x - along * y; });
    }
    return rest;
  }

  std::vector<Sketch> axes_;  // at right angles, and of length 1
};

// The few weights that are known may lie in one rank's shard, all of them or nearly all.
bool lacks_a_rank(const Gradients& known, const std::vector<Sketch>& own, double rounding,
                  bool is_a_sum) {
  for (int64_t rank = 0; rank < std::ssize(own); ++rank) {
    std::vector<Sketch> others = own;
    others.erase(others.begin() + rank);
    const Span span(others);
    const double due = span.share_outside(known.alone);
    if (due > rounding + kLeastUnreduced &&
        span.share_outside(known.got) <= (is_a_sum ? rounding : kMostOutside * due))
      return true;
  }
  return false;
}

}  // namespace

Mixture mixture_of(const Gap& joined) {
  // Replicas that part on purpose, as under local SGD, have mixed nothing.
  if (joined.has_copies_that_differ()) return Mixture::kUnknown;
  const std::vector<Measures::Rank>& ranks = joined.ranks().ranks;
  Gradients known;
  std::vector<Sketch> own(ranks.size());
  for (const Gap::Weight& weight : joined.weights) {
    const auto has_it = [&](const Measures::Rank& rank) {
      return rank.own.contains(weight.name) && rank.own.at(weight.name).size() == weight.got.size();
    };
    if (!std::ranges::all_of(ranks, has_it)) continue;
    known.append(weight);
    for (size_t rank = 0; rank < own.size(); ++rank)
      std::ranges::copy(ranks[rank].own.at(weight.name), std::back_inserter(own[rank]));
  }
  // A few values are a sum of anything.
  if (known.got.size() < 4 * own.size()) return Mixture::kUnknown;
  const Span span(own);
  const double apart = std::sqrt(std::max(0.0, 1 - std::pow(known.cosine(), 2)));
  const double rounding = joined.allowed() / length_of(joined.whole.alone);
  const double due = span.share_outside(known.alone);
  if (!(apart > rounding && due < kMostOutside * apart)) return Mixture::kUnknown;
  const double got = span.share_outside(known.got);
  if (due <= rounding && lacks_a_rank(known, own, rounding, got <= rounding))
    return Mixture::kUnreduced;
  if (got < kMostOutside * apart) return Mixture::kUnequal;
  return due <= rounding && got > rounding + kLeastUnreduced ? Mixture::kUnreduced
                                                             : Mixture::kUnknown;
}

}  // namespace rankcheck::properties::script
