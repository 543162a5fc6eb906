#include <fmt/format.h>
#include <rankcheck/properties/shared/samplers/sharded_properties.h>
#include <rankcheck/properties/shared/skips.h>
#include <rankcheck/reference/samplers.h>

namespace rankcheck::properties::sampler {
namespace {

using harness::counted;

constexpr const char* kWithReplacement =
    "the contract says remainder=replacement; leave that out to check it";

Outcome check_in_range(const Facts& f) {
  Outcome outcome = in_range(f.epochs);
  const auto& observation = f.epochs.observation;
  if (outcome.state == Outcome::kHolds && observation.size() > 2 &&
      f.epochs.jobs[2].tasks[0].at("rank") != 0 && !f.epochs.result(2, 0).contains("refused")) {
    return {Outcome::kWarns,
            "It accepts a rank that is outside the world, so a wrong launch would go unnoticed."};
  }
  return outcome;
}

Outcome check_equal_lengths(const Facts& f) {
  const int64_t one_step = f.epochs.all[0].ranks[0].batches ? 1 : f.batch_size;
  Outcome outcome = equal_lengths(f.epochs, f.remainder == Terms::kExact ? one_step : 0);
  if (outcome.state == Outcome::kBroken && !f.c.drop_last &&
      equal_lengths(f.epochs, one_step).state == Outcome::kHolds) {
    const Census census(f.epochs.all[0], f.c.size);
    if (census.lost.empty() && census.repeats == 0) {
      outcome.message += "\n" + f.scope.contract.hint("it is for evaluation and lengths may differ",
                                                      "remainder", "exact");
    }
  }
  return outcome;
}

Outcome disjoint(const Facts& f) {
  if (f.remainder == Terms::kReplacement) return Outcome::inapplicable(kWithReplacement);
  return f.epochs.each([&](const Epoch& epoch) {
    const Census census(epoch, f.c.size);
    if (census.repeats <= f.may_repeat) return Outcome::holds();
    return Outcome::broken(fmt::format(
        "the ranks make {}, and remainder={} allows {}{}\n  repeated: {}{}{}\n"
        "All ranks{} must cut up the same order. {}",
        counted(census.repeats, "repeated draw"), f.remainder_name(), f.may_repeat, epoch.when,
        brief(census.repeated), epoch.drawers(census.repeated), epoch.listing(),
        epoch.ranks[0].worker_count > 1 ? ", and all workers of a stream," : "",
        !f.scope.takes("rank") && f.c.plan.world > 1 &&
                epoch.ranks[0].indices.size() >= static_cast<size_t>(f.c.size)
            ? f.scope.contract.hint("it is for a single process", "ranks", "one")
            : f.scope.contract.hint("it draws with replacement", "remainder", "replacement")));
  });
}

// Samples may be missed by chance, but not all of them, where there are enough for a step.
Outcome draws_some(const Facts& f) {
  if (f.c.drop_last || f.c.size < f.c.plan.world * f.batch_size) return Outcome::skipped();
  return f.epochs.each([&](const Epoch& epoch) {
    if (std::ranges::any_of(epoch.ranks, [](const auto& rank) { return !rank.indices.empty(); }))
      return Outcome::skipped();
    return Outcome::broken(
        fmt::format("no rank gets any of {}{}", counted(f.c.size, "sample"), epoch.when));
  });
}

Outcome coverage(const Facts& f) {
  if (f.remainder == Terms::kReplacement) return with_reason(draws_some(f), kWithReplacement);
  return f.epochs.each([&](const Epoch& epoch) {
    if (epoch.cut()) return Outcome::skipped();
    const Census census(epoch, f.c.size);
    if (std::ssize(census.lost) <= f.may_lose) return Outcome::holds();
    return Outcome::broken(fmt::format(
        "no rank gets {} of {}, and remainder={} allows {}{}\n  lost: {}{}{}", census.lost.size(),
        counted(f.c.size, "sample"), f.remainder_name(), f.may_lose, epoch.when, brief(census.lost),
        f.explain_loss ? f.explain_loss(epoch, census.lost) : "", epoch.listing()));
  });
}

// Some samplers shuffle only whole batches, or only inside a rank's share.
Outcome check_reshuffles(const Facts& f) {
  return f.c.shuffle ? reshuffles(f.epochs, f.steps()) : keeps_one_order(f.epochs);
}

Outcome check_no_starvation(const Facts& f) {
  return f.c.shuffle ? no_starvation(f.epochs, std::vector<int32_t>(f.c.size))
                     : not_shuffled(f.epochs);
}

// How many entries a rank takes is for the other properties to judge.
Outcome matches_order(const Facts& f) {
  if (!f.terms.order) return Outcome::inapplicable(kNoOrder);
  return f.epochs.each([&](const Epoch& epoch) {
    if (!epoch.is_ordered) return Outcome::skipped();
    const Ints order = reference::sharded_indices({.size = f.c.size,
                                                   .shuffle = f.c.shuffle,
                                                   .seed = epoch.seed,
                                                   .epoch = epoch.number,
                                                   .order = *f.terms.order},
                                                  0);
    for (int64_t rank = 0; rank < f.c.plan.world; ++rank) {
      const Ints& got = epoch.ranks[rank].indices;
      Ints due;
      for (int64_t i = 0; i < std::ssize(got); ++i)
        due.push_back(order[(rank + i * f.c.plan.world) % f.c.size]);
      if (got == due) continue;
      return Outcome::broken(fmt::format(
          "rank {} leaves the {} order at its entry {}{}\n  due       {}\n  it yields {}", rank,
          *f.terms.order, std::ranges::mismatch(got, due).in1 - got.begin(), epoch.when, brief(due),
          brief(got)));
    }
    return Outcome::holds();
  });
}

constexpr harness::Property<Facts> kProperties[] = {
    {"in-range", "Every index is one of the dataset's.", check_in_range},
    {"no-aliasing", "A batch stays as it was yielded.",
     [](const Facts& f) { return no_aliasing(f.epochs); }},
    {"equal-lengths", "Every rank yields as many items; under remainder=exact, within one.",
     check_equal_lengths},
    {"len-matches", "len() is the number of items yielded.",
     [](const Facts& f) { return len_matches(f.epochs); }},
    {"disjoint", "No sample is drawn twice, beyond the padding needed.", disjoint},
    {"coverage", "No sample is lost, beyond the remainder.", coverage},
    {"repeatable",
     "A fresh instance yields the same, whatever the global generators and the hash seed.",
     [](const Facts& f) { return repeatable(f.epochs); }},
    {"reshuffles", "With shuffling, another epoch or seed gives another order; without, the same.",
     check_reshuffles},
    {"no-starvation", "With shuffling, no sample is dropped in every epoch.", check_no_starvation},
    {"resumes", "A fresh instance, given the epoch and a saved state, yields the rest.",
     [](const Facts& f) { return resumes(f.epochs); }},
    {"matches-order", "The order is the declared one, bit for bit.", matches_order},
};

}  // namespace

Facts::Facts(const harness::Trial& trial, const Case& c, const Terms& terms)
    : scope(trial.scope),
      terms(terms),
      c(c),
      epochs(trial, c.plan, c.size, terms.loop),
      remainder(c.drop_last && terms.remainder != Terms::kReplacement ? Terms::kDrop
                                                                      : terms.remainder),
      batch_size(c.batch_size.value_or(1)) {
  // A subject may have a batch size that it doesn't take as an argument.
  const auto& batches = epochs.all[0].ranks[0].batches;
  if (!c.batch_size && batches && !batches->empty())
    batch_size = std::max<int64_t>(1, std::ranges::max(*batches));
  const int64_t step = c.plan.world * batch_size;
  if (remainder == Terms::kPad) may_repeat = (step - c.size % step) % step;
  if (remainder == Terms::kDrop) may_lose = c.size % step;
}

int64_t Facts::steps() const {
  int64_t steps = c.size / (c.plan.world * batch_size);
  for (const Pass& pass : epochs.all[0].ranks)
    steps = std::min(steps, std::ssize(pass.indices) / batch_size);
  return steps;
}

Census::Census(const Epoch& epoch, int64_t size) {
  const auto draws = epoch.draws(size);
  for (int64_t sample = 0; sample < size; ++sample) {
    if (draws[sample] == 0) lost.push_back(sample);
    if (draws[sample] > 1) repeated.push_back(sample);
    repeats += std::max(0, draws[sample] - 1);
  }
}

std::span<const harness::Property<Facts>> sharded_properties() { return kProperties; }

Names count_remainder(const Facts& f, const std::string& described) {
  const Epoch& epoch = f.epochs.all[0];
  if (epoch.cut()) return {};
  const Census census(epoch, f.c.size);
  const auto [fewest, most] = std::ranges::minmax_element(epoch.ranks, {}, &Pass::items);
  return {fmt::format(
      "With {}: {} padded (drawn again) and {} lost in an epoch. Each rank yields {}{}.", described,
      counted(census.repeats, "sample"), counted(std::ssize(census.lost), "sample"),
      fewest->items() == most->items() ? "" : fmt::format("from {} to ", fewest->items()),
      most->counted(most->items()))};
}

}  // namespace rankcheck::properties::sampler
