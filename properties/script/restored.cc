#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/script/restored.h>

#include <cmath>
#include <numeric>

namespace rankcheck::properties::script {
namespace {

using namespace harness;
using Numbers = std::vector<double>;

// An optimizer may step in only one round of so many.
constexpr int64_t kRoundsToFirstStep = 8;
// A save may be in bfloat16, or in float16 with its least number.
constexpr double kRounding = 1.0 / 128;
constexpr double kLeastHalf = 6e-8;
constexpr double kSameUpdate = 0.02;

double rounded(double value, int bits) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, bits)), exponent - bits);
}

// The largest difference, as a share of the largest value.
double distance(const Numbers& got, const Numbers& due, int bits = 53, double floor = 0) {
  double most = 0;
  double size = 0;
  for (size_t index = 0; index < std::min(got.size(), due.size()); ++index) {
    if (!std::isfinite(due[index])) continue;
    const double gap = std::abs(got[index] - rounded(due[index], bits));
    most = std::max(most, std::isnan(gap) ? HUGE_VAL : gap - floor);
    size = std::max({size, std::abs(due[index]), std::abs(got[index])});
  }
  return most > 0 ? std::fmin(most / size, 1) : 0;
}

bool is_near(const Numbers& got, const Numbers& due) {
  return distance(got, due, 53, kLeastHalf) <= kRounding;
}

// Calls `take` with each name that both have for a tensor of one size.
template <typename Take>
void for_both(const Glimpses& got, const Glimpses& due, Take take) {
  for (const auto& [name, ours] : got) {
    const auto theirs = due.find(name);
    if (theirs != due.end() && theirs->second.size == ours.size) take(name, ours, theirs->second);
  }
}

struct Likeness {
  int64_t compared = 0;
  int64_t equal = 0;
  int64_t near = 0;
  double distance = 0;
};

Likeness likeness(const Glimpses& got, const Glimpses& due) {
  Likeness all;
  for_both(got, due, [&](const std::string&, const Glimpse& ours, const Glimpse& theirs) {
    ++all.compared;
    all.equal += ours.digest == theirs.digest ? 1 : 0;
    all.near += is_near(ours.values, theirs.values) ? 1 : 0;
    all.distance +=
        std::min({distance(ours.values, theirs.values), distance(ours.values, theirs.values, 11),
                  distance(ours.values, theirs.values, 8)});
  });
  return all;
}

// The weights and the optimizers' states, each as it was before anything had changed it.
struct State {
  Glimpses weights;
  std::map<std::pair<std::string, std::string>, const Glimpses*> optimizers;  // by class and weight

  State(const std::vector<const Round*>& rounds, int64_t first)
      : weights(rounds.at(first)->weights.value_or(Glimpses())) {
    const int64_t end = std::min(std::ssize(rounds), first + kRoundsToFirstStep);
    for (int64_t round = first; round < end && rounds[round]->weights; ++round) {
      for (const RoundUpdate& update : rounds[round]->updates) {
        weights.insert(update.weights.begin(), update.weights.end());
        for (const auto& [name, state] : update.states)
          optimizers.try_emplace({update.optimizer, name}, &state);
      }
    }
  }
};

// A weight that was never loaded may still be near, after a few small steps. But then the others
// are not rounded either.
Names lost_weights(const Glimpses& got, const Glimpses& due, const Glimpses& untrained) {
  Names far;
  Names unloaded;
  bool is_rounded = false;
  for_both(got, due, [&](const std::string& name, const Glimpse& ours, const Glimpse& theirs) {
    if (ours.digest == theirs.digest) return;
    if (!is_near(ours.values, theirs.values)) return far.push_back(name);
    const auto first = untrained.find(name);
    if (first != untrained.end() && first->second.digest == ours.digest)
      return unloaded.push_back(name);
    is_rounded = true;
  });
  if (!is_rounded) far.insert(far.end(), unloaded.begin(), unloaded.end());
  return far;
}

// Those that every step of the unbroken run changes, and none of the restart's.
Names idle_weights(const Sequel& sequel) {
  const auto digest_in = [](const Round& round, const std::string& name) {
    return round.weights && round.weights->contains(name) ? round.weights->at(name).digest
                                                          : Digest();
  };
  int64_t end = 1;
  int64_t steps = 0;
  for (; end < std::min(sequel.overlap(), kRoundsToFirstStep) && sequel.due(end).weights; ++end) {
    const std::vector<double> rates = sequel.got(end - 1).rates();
    steps += !rates.empty() && std::ranges::min(rates) > 0 ? 1 : 0;
  }
  const Glimpses due = sequel.due(0).weights.value_or(Glimpses());
  const Glimpses got = sequel.got(0).weights.value_or(Glimpses());
  const bool has_other_names = likeness(got, due).compared < std::ssize(got);
  Names idle;
  for (const auto& [name, glimpse] : steps < 2 ? Glimpses() : due) {
    bool is_idle = got.contains(name) || !has_other_names;
    for (int64_t round = 1; round < end; ++round) {
      const Digest now = digest_in(sequel.due(round), name);
      is_idle &= now && now != digest_in(sequel.due(round - 1), name) &&
                 digest_in(sequel.got(round), name) == digest_in(sequel.got(0), name);
    }
    if (is_idle) idle.push_back(name);
  }
  return idle;
}

std::string some_of(const Names& names, size_t total) {
  if (names.size() == total && total > 1)
    return fmt::format("all {}", counted(std::ssize(names), "weight"));
  return fmt::format("{}{}", names.at(0),
                     names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "");
}

void compare_optimizers(const State& got, const State& due, Restored& restored,
                        const std::function<bool(const std::string&)>& is_comparable) {
  std::set<std::string> parts;
  Names weights;
  std::string optimizer;
  size_t total = 0;
  for (const auto& [key, theirs] : due.optimizers) {
    const auto ours = got.optimizers.find(key);
    if (ours == got.optimizers.end() || theirs->empty()) continue;
    ++total;
    bool is_lost = false;
    for (const auto& [part, glimpse] : *theirs) {
      const auto own = ours->second->find(part);
      const bool is_void = std::ranges::all_of(glimpse.values, [](double x) { return x == 0; });
      if (own == ours->second->end()
              ? is_void
              : !is_comparable(key.second) || is_near(own->second.values, glimpse.values))
        continue;
      parts.insert(part);
      is_lost = true;
    }
    if (!is_lost) continue;
    optimizer = key.first;
    weights.push_back(key.second);
  }
  restored.has_optimizer = weights.size() < total;
  if (weights.empty()) return;
  restored.lapses.push_back(
      {Lapse::kOptimizer, true, "the optimizer's state is lost",
       fmt::format("{}'s {} for {} {} not what the save had.", optimizer, fmt::join(parts, ", "),
                   some_of(weights, total), parts.size() > 1 ? "are" : "is"),
       "Save optimizer.state_dict() too, and load it on every rank, into the optimizer that is "
       "used. Each rank needs its own part of one that is sharded."});
}

// Whatever scales the loss does so by a power of two.
std::optional<Lapse> lost_scale(const Sequel& sequel) {
  const Round& got = sequel.got(0);
  const Round& due = sequel.due(0);
  double factor = 1;
  if (got.surroundings && due.surroundings && !got.surroundings->scales.empty() &&
      got.surroundings->scales.size() == due.surroundings->scales.size()) {
    factor = got.surroundings->scales.back() / due.surroundings->scales.back();
  } else if (!got.passes.empty() && !due.passes.empty() && !got.passes[0].loss.empty() &&
             !due.passes[0].loss.empty() && got.passes[0].inputs == due.passes[0].inputs) {
    int exponent = 0;
    const double ratio = got.passes[0].loss[0] / due.passes[0].loss[0];
    if (std::frexp(ratio, &exponent) == 0.5) factor = ratio;
  }
  if (factor == 1) return std::nullopt;
  return Lapse{Lapse::kScale, false, "the loss scale is lost",
               fmt::format("It is {:g} times what it was.", factor),
               "Save and load the scaler's state_dict() too."};
}

// An average is a tensor that lies near a weight, was never that weight, and moves with a step.
// Only its moving tells it from the checkpoint that a restart may still have in memory.
std::optional<Lapse> lost_average(const Sequel& sequel) {
  if (sequel.overlap() < 2) return std::nullopt;
  const auto moving = [](const Round& before, const Round& after) {
    std::vector<Numbers> gone = before.surroundings.value_or(Surroundings()).copies;
    for (const Numbers& each : after.surroundings.value_or(Surroundings{.copies = gone}).copies) {
      if (const auto same = std::ranges::find(gone, each); same != gone.end()) gone.erase(same);
    }
    return gone;
  };
  const Round& saved = sequel.due(0);
  const bool is_exact = sequel.got(0).head == saved.head;
  const std::vector<Numbers> got = moving(sequel.got(0), sequel.got(1));
  for (const Numbers& due : moving(saved, sequel.due(1))) {
    const auto was_weight = [&](const Round* round) {
      return std::min({distance(due, round->head), distance(due, round->head, 11),
                       distance(due, round->head, 8), distance(round->head, due, 11),
                       distance(round->head, due, 8)}) == 0;
    };
    const auto is_it = [&](const Numbers& each) {
      return is_exact ? distance(each, due) == 0 || distance(each, due, 11) == 0 ||
                            distance(each, due, 8) == 0
                      : is_near(each, due);
    };
    const double moved = distance(sequel.unbroken[0]->head, saved.head);
    if (distance(due, saved.head) > std::min(0.9, 1.5 * moved) ||
        std::ranges::any_of(sequel.unbroken, was_weight) || std::ranges::any_of(got, is_it) ||
        !sequel.got(1).surroundings)
      continue;
    return Lapse{Lapse::kAverage, false, "an average of the weights is lost", "",
                 "Save it and load it beside the weights."};
  }
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> round_of_weights(const std::vector<const Round*>& unbroken,
                                        const Round& first, const Saves& saves, int64_t last) {
  std::optional<int64_t> best;
  std::tuple<bool, double, int64_t, bool, bool> best_score;
  for (int64_t round = 0; round <= last && round < std::ssize(unbroken); ++round) {
    const std::optional<Glimpses>& weights = unbroken[round]->weights;
    if (!weights || !first.weights) continue;
    const Likeness own = likeness(*first.weights, *weights);
    const bool is_exact = own.compared > 0 && own.equal == own.compared;
    const bool is_save = saves.by_round.contains(round);
    // Frozen weights are alike in every round, and say nothing.
    const int64_t frozen = likeness(*weights, unbroken[0]->weights.value_or(Glimpses())).equal;
    if (!is_exact && !(is_save && own.near > frozen)) continue;
    const std::tuple score(is_exact, -own.distance, own.equal, is_save, round == 0);
    if (!best || score >= best_score) std::tie(best, best_score) = std::tie(round, score);
  }
  return best;
}

Restored restored_in(const Sequel& sequel,
                     const std::function<bool(const std::string&)>& is_comparable) {
  Restored restored;
  const State got(sequel.resumed, 0);
  const State due(sequel.unbroken, sequel.from);
  Names lost = lost_weights(got.weights, due.weights, State(sequel.unbroken, 0).weights);
  std::erase_if(lost, std::not_fn(is_comparable));
  if (!lost.empty()) {
    restored.lapses.push_back(
        {Lapse::kWeights, true, "the weights are lost",
         fmt::format("It does not train on from the values that the training had reached for {}.",
                     some_of(lost, likeness(got.weights, due.weights).compared)),
         "Load them on every rank, into the very parameters that the optimizer holds. Save the "
         "trained weights, and not only their average."});
  }
  if (Names idle = idle_weights(sequel); lost.empty() && std::ranges::any_of(idle, is_comparable)) {
    restored.lapses.push_back(
        {Lapse::kWeights, true, "weights are no longer trained",
         fmt::format("No step changes {}.",
                     some_of(idle, sequel.due(0).weights.value_or(Glimpses()).size())),
         "Make the optimizer after anything that replaces the parameters, and unfreeze again what "
         "was unfrozen before the save."});
  }
  compare_optimizers(got, due, restored, is_comparable);
  for (const auto& lapse : {lost_scale(sequel), lost_average(sequel)}) {
    if (lapse && lost.empty()) restored.lapses.push_back(*lapse);
  }
  return restored;
}

std::optional<Lapse> lapse_in_update(const Sequel& sequel, int64_t round) {
  if (sequel.overlap() < round + 2) return std::nullopt;
  const auto update = [](const Round& before, Numbers after) {
    after.resize(std::min(after.size(), before.sketch.size()));
    for (size_t index = 0; index < after.size(); ++index) after[index] -= before.sketch[index];
    return after;
  };
  Numbers got = update(sequel.got(round), sequel.got(round + 1).sketch);
  const Numbers due = update(sequel.due(round), sequel.due(round + 1).sketch);
  if (got.size() != due.size() || distance(got, due) <= kSameUpdate) return std::nullopt;
  const double factor = std::inner_product(got.begin(), got.end(), due.begin(), 0.0) /
                        std::inner_product(due.begin(), due.end(), due.begin(), 0.0);
  for (double& each : got) each /= factor;
  const std::string step =
      fmt::format("Given the same gradient, its own update in step {} is", sequel.from + round + 1);
  if (distance(got, due) <= kSameUpdate / 4) {
    return Lapse{Lapse::kSchedule, true, "the learning rate leaves its schedule",
                 fmt::format("{} {:.3g} times the unbroken run's.", step, factor),
                 "Save the step that the rate is computed from, and load it."};
  }
  return Lapse{Lapse::kOptimizer, true, "the optimizer's state is lost",
               step + " not the unbroken run's.",
               "Save all that the update keeps from step to step, and load it on every rank."};
}

}  // namespace rankcheck::properties::script
