#include <rankcheck/properties/shared/samplers/sharded_space.h>

namespace rankcheck::properties::sampler {

using harness::Field;
using harness::Level;
using harness::levels_named;

Division division_of(const Case& c) {
  if (2 * c.size < c.plan.world) return Division::kUnderHalfTheRanks;
  if (c.size < c.plan.world) return Division::kFewerThanRanks;
  return c.size % c.step() == 0 ? Division::kEven : Division::kRemainder;
}

void set_division(Case& c, int64_t level, Draw& draw) {
  const auto division = static_cast<Division>(level);
  if (division == division_of(c)) return;
  const int64_t whole_steps = std::max<int64_t>(1, c.size / c.step()) * c.step();
  const int64_t half = (c.plan.world + 1) / 2;
  c.size = division == Division::kUnderHalfTheRanks ? draw.uniform(1, half - 1)
           : division == Division::kFewerThanRanks  ? draw.uniform(half, c.plan.world - 1)
           : division == Division::kEven ? whole_steps
                                         : whole_steps + draw.edgy(1, c.step() - 1, c.plan.world);
}

Field batch_field(const Scope& scope) {
  return as_argument(
      {.name = "batch_size",
       .meaning = "if the subject takes one",
       .range =
           {.values = {1, 2, 3}, .low = 1, .common = 4, .high = 33, .limit = 1 << 16, .least = 1},
       .with_sizes = 8,
       .hint = "",
       .bounds = {1, INT64_MAX, "the subject takes a batch_size"}},
      scope, 0);
}

// Faults at the remainder come and go as the size falls, so all small pairs are tried.
std::vector<Case> simpler(const Case& c) {
  std::vector<Case> all;
  if (c.plan.steps[1] != Step::kNone)
    all.emplace_back(c).plan.steps = {c.plan.steps[1], Step::kNone};
  const auto add = [&](int64_t world, int64_t size) {
    all.push_back(c);
    all.back().plan.world = world;
    all.back().size = size;
  };
  for (int64_t size = 1; size <= std::min<int64_t>(c.size, 6); ++size) {
    for (int64_t world = 1; world <= std::min<int64_t>(c.plan.world, 4); ++world) add(world, size);
  }
  for (const int64_t world : harness::towards(c.plan.world, 1))
    add(world, c.size / c.plan.world * world + std::min(c.size % c.plan.world, world - 1));
  for (const int64_t steps : harness::towards(c.size / c.step(), 0))
    add(c.plan.world, steps * c.step() + c.size % c.step());
  return all;
}

// Orders can be compared from 41 and 257 on. The large sizes are just past 10, 12 and 16 bits.
Field size_field(const Terms& terms) {
  return {.name = "size",
          .meaning = "the number of samples",
          .range = {.values = {4, 1, 2, 3, 5, 41, 257},
                    .large = {1025, 4099, 65'537},
                    .low = 1,
                    .common = 60,
                    .high = 2100,
                    .limit = kMaxSize,
                    .least = 1,
                    .budget = kMaxSize / 2,
                    .sweep = 64},
          .bounds = {1, terms.loop.max_size, "a sampler is checked from 1 sample up to max-size"}};
}

// Below half, one wrap round the samples no longer pads every rank.
Field division_field(const Scope& scope, const Terms& terms) {
  const auto too_few = [&](const char* name, int64_t ranks) {
    return Level{name, "fewer-than-ranks"}
        .unless(scope, "size", {"at-least-world"}, "there are never fewer samples than ranks")
        .moot_if(terms.loop.is_alone || scope.pinned("world", scope.max_world) < ranks);
  };
  return {.name = "division",
          .meaning = "whether the ranks, and their batches, divide the samples",
          .levels = {{"even"},
                     {"remainder"},
                     too_few("fewer-than-ranks", 2),
                     too_few("under-half-the-ranks", 3)},
          .usual = 1};
}

Field drop_last_field(const Scope& scope) {
  return as_argument({.name = "drop_last",
                      .meaning = "if the subject takes it",
                      .levels = levels_named({"false", "true"}),
                      .odds = 1},
                     scope, false);
}

Field shuffle_field(const Scope& scope) {
  return as_argument({.name = "shuffle",
                      .meaning = "if the subject takes it",
                      .levels = levels_named({"false", "true"}),
                      .usual = 1,
                      .has_traits = false},
                     scope, true);
}

bool may_starve(const Case& c) {
  return c.shuffle &&
         (c.step() == 1 || (division_of(c) == Division::kRemainder && c.size > c.step()));
}

}  // namespace rankcheck::properties::sampler
