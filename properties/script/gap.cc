#include <rankcheck/properties/script/gap.h>

#include <cmath>
#include <numeric>

namespace rankcheck::properties::script {
namespace {

using Module = ModulesCalled::Module;

// A weight whose terms cancel has a short gradient, but the rounding errors of a long one. So none
// counts as shorter than this share of the whole, and each may have the errors of a longer one.
constexpr double kShortest = 1e-3;
constexpr double kMostCancelling = 16;
// Below this share, a difference is no fault.
constexpr double kLeastFault = 0.02;
// In half precision a difference must be so many times what rounding usually makes, or else be a
// clear factor over enough values.
constexpr double kMargin = 3;
constexpr double kClearFactor = 0.2;
constexpr int64_t kEnoughValues = 8;
// The cosine above which an update follows its gradient. Adam's is 0.8 or less.
constexpr double kFollows = 0.9;
// An update is a difference of weights, and an optimizer may work in half precision.
constexpr double kUpdateRounding = 0.03;
constexpr double kLeastFloat16 = 0x1p-24;

Gradients paired(std::string name, Sketch got, Sketch alone) {
  got.resize(std::max(got.size(), alone.size()));
  alone.resize(got.size());
  return {std::move(name), std::move(got), std::move(alone)};
}

// A run's second round as `got`, and its first as `alone`.
Gradients growth_of(const Measures& measures) {
  Gradients all;
  const auto first = measures.wholes(0);
  for (const auto& [name, copies] : measures.wholes(1)) {
    if (!copies.empty() && first.contains(name) && !first.at(name).empty())
      all.append(paired(name, copies[0].gradient, first.at(name)[0].gradient));
  }
  return all;
}

std::set<double> gains_in(const std::vector<const Measured*>& round) {
  std::set<double> gains;
  for (const Measured* each : round) gains.insert(each->gains.begin(), each->gains.end());
  return gains;
}

}  // namespace

bool reduces_late(const Measures& dealt) {
  return std::ranges::any_of(dealt.wholes(0), [](const auto& each) {
    const std::vector<Whole>& copies = each.second;
    return copies.size() > 1 && length_of(copies[0].update) > 0 &&
           std::ranges::count(copies, copies[0].update, &Whole::update) == std::ssize(copies);
  });
}

bool does_clip(const Measures& measures) {
  if (measures.rounds() < 2) return false;
  const std::set first = gains_in(measures.round(0));
  const std::set second = gains_in(measures.round(1));
  // A short last step may have a few micro-batches less.
  return !first.empty() && !second.empty() &&
         growth_of(measures).ratio() * static_cast<double>(measures.round(0)[0]->passes) /
                 static_cast<double>(measures.round(1)[0]->passes) <
             0.8 * *second.begin() / *first.begin();
}

Gap::Gap(const Measures& ranks, const Measures& alone, size_t round, Terms terms)
    : is_by_updates(terms.by_updates), ranks_(ranks), alone_(alone), round_(round) {
  std::vector<const Measured*> all = ranks.round(round);
  if (gains_in(all) != gains_in(alone.round(round))) return;
  all.push_back(&on_one());
  for (const Measured* each : all) {
    precision_ = std::max({precision_, coarsest_in(each->dtypes), coarsest_in(each->reduced)});
    if (std::ranges::count(each->reduced, Json("float16")) > 0)
      underflow_ = kLeastFloat16 * static_cast<double>(ranks.ranks.size());
  }
  auto on_ranks = ranks.wholes(round);
  const auto compared = is_by_updates ? &Whole::update : &Whole::gradient;
  Gradients following;
  for (const auto& [name, due] : alone.wholes(round)) {
    const std::vector<Whole>& copies = on_ranks[name];
    if (due.empty() || copies.empty()) continue;
    if (terms.has_own &&
        std::ranges::count(copies, copies[0].*compared, compared) < std::ssize(copies))
      continue;
    length_ = std::hypot(length_, length_of(due[0].*compared));
    following.append(paired(name, due[0].update, due[0].gradient));
    share += static_cast<double>(due[0].size) / static_cast<double>(on_one().values);
    for (const Whole& got : copies) {
      if (&got != copies.data() && got.*compared == weights.back().got) continue;
      weights.push_back({paired(name, got.*compared, due[0].*compared), got.size,
                         paired(name, got.update, due[0].update), got.rate / due[0].rate});
      whole.append(weights.back());
    }
  }
  if (!(length_ > 0 && std::isfinite(length_))) weights.clear();
  is_linear = following.cosine() > kFollows;
  is_clipped_by_value_ = round > 0 && growth_of(alone).cosine() < 1 - kSlight;
}

double Gap::length(const Weight& weight) const {
  return std::max(length_of(weight.alone), kShortest * length_);
}

double Gap::error(const Weight& weight, double factor) const {
  return weight.distance(factor) / std::abs(factor) / length(weight);
}

double Gap::allowed() const {
  const double length = length_of(whole.alone);
  return std::max(precision().allowed(length, length), kSlight * length) +
         (is_by_updates ? kUpdateRounding * length : 0);
}

Gap::Fit Gap::fit(const Weight& weight, double factor) const {
  const double own = length(weight);
  double allowed =
      std::max(kSlight, precision().allowed(own, std::min(length_, kMostCancelling * own)) / own) +
      underflow_ * std::sqrt(static_cast<double>(weight.size)) / own;
  // A value near 0 that rounding has turned round is then as large as any other.
  if (is_clipped_by_value_) allowed = std::max(allowed, 2 * std::sqrt(precision().share));
  if (is_by_updates) allowed += kUpdateRounding;
  const double off = error(weight, factor);
  if (off <= allowed) return kAgrees;
  if (is_by_updates && !is_linear) return kBlurred;
  if (!is_coarse()) return off < std::max(kLeastFault, allowed * kMargin) ? kClose : kDiffers;
  const bool is_clear_factor =
      weight.size >= kEnoughValues &&
      weight.distance(weight.factor()) < off * own * std::abs(factor) / kMargin &&
      std::abs(weight.factor() / factor - 1) > kClearFactor;
  return is_clear_factor || (off > allowed * kMargin && weight.size >= kEnoughValues) ? kDiffers
                                                                                      : kBlurred;
}

Gap::Fit Gap::fit(double factor) const {
  Fit worst = kAgrees;
  for (const Weight& each : weights) worst = std::max(worst, fit(each, factor));
  return worst;
}

// Under a pipeline only some ranks have one.
std::set<size_t> Gap::same_losses() const {
  std::set<size_t> same;
  const auto world = std::ssize(ranks_.ranks);
  for (size_t index = 0; index < on_one().losses.size(); ++index) {
    Sketch losses;
    for (const Measured* each : ranks_.round(round_)) {
      if (!each->losses.empty()) losses.push_back(each->losses[index]);
    }
    const double ratio = std::reduce(losses.begin(), losses.end()) /
                         static_cast<double>(losses.size()) / on_one().losses[index];
    const double factor = std::max(ratio, 1 / ratio);
    if (!(factor > 0 && factor < static_cast<double>(world * world + 1))) continue;
    const int64_t nearest = std::lround(factor);
    if (world * world % nearest == 0 &&
        std::abs(factor / static_cast<double>(nearest) - 1) <= loss_slack())
      same.insert(index);
  }
  return same;
}

bool Gap::have_all_whole_loss() const {
  const Sketch& own = on_rank_zero().losses;
  const auto is_same = [&](const Measured* each) { return each->losses == own; };
  return !own.empty() && !on_one().losses.empty() &&
         std::abs(own[0] / on_one().losses[0] - 1) <= loss_slack() &&
         std::ranges::all_of(ranks_.round(round_), is_same);
}

double Gap::loss_slack() const { return is_coarse() ? precision().epsilon : kSlight / 8; }

bool Gap::has_same_output(const Module& own, const Module& due) const {
  return own.width == due.width &&
         distance_between(own.output, due.output) <=
             kMargin * std::max(kSlight, precision().share) * length_of(due.output);
}

const Module* Gap::first_other_output() const {
  // The stages of a pipeline may use one name for different layers.
  const std::vector<Module>& plain = alone_.ranks[0].modules;
  const auto last = std::ranges::find_if(plain.rbegin(), plain.rend(), &Module::width);
  const auto is_last = [&](const Module& own) { return has_same_output(own, *last); };
  for (const Measures::Rank& rank : ranks_.ranks) {
    if (last == plain.rend() || std::ranges::any_of(rank.modules, is_last)) return nullptr;
  }
  const Module* first = nullptr;
  for (const Module& own : ranks_.ranks[0].modules) {
    std::optional<bool> agrees;
    for (const Module& due : plain) {
      if (own.width == 0 || std::tie(own.name, own.width) != std::tie(due.name, due.width))
        continue;
      agrees = agrees.value_or(false) || has_same_output(own, due);
    }
    if (agrees) first = *agrees ? nullptr : first != nullptr ? first : &own;
  }
  return first;
}

bool Gap::has_copies_that_differ() const {
  return std::ranges::adjacent_find(weights, {}, &Weight::name) != weights.end();
}

bool Gap::is_same_work() const { return !same_losses().empty() && first_other_output() == nullptr; }

const Module* Gap::module_of(const std::string& weight) const {
  const Module* nearest = nullptr;
  for (const Module& each : alone_.ranks[0].modules) {
    if (weight.starts_with(each.name + '.') &&
        (nearest == nullptr || each.name.size() > nearest->name.size()))
      nearest = &each;
  }
  return nearest;
}

}  // namespace rankcheck::properties::script
