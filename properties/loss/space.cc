#include <fmt/format.h>
#include <rankcheck/properties/loss/parts.h>
#include <rankcheck/properties/shared/rows.h>

#include <numeric>

namespace rankcheck::properties {
namespace {

using namespace harness;

// No larger, since a loss over triplets takes the cube of the batch.
constexpr int64_t kLargeBatch = 130;

void set_loss_world(LossCase& c, int64_t world, Draw& /*draw*/) {
  c.rows.resize(world, c.rows[0]);
  if (!c.ignored.empty()) c.ignored.resize(world);
}

void set_ignored(LossCase& c, int64_t level, Draw& draw) {
  c.ignored.assign(level == 0 ? 0 : c.world(), 0);
  for (size_t rank = 0; rank < c.ignored.size(); ++rank)
    c.ignored[rank] = draw.uniform(0, c.rows[rank]);
  if (level == 0) return;
  int64_t& on_fullest = c.ignored[std::ranges::max_element(c.rows) - c.rows.begin()];
  on_fullest = std::max<int64_t>(on_fullest, 1);
}

Field ignored_field(const Scope& scope, const LossTerms& terms) {
  Level some = Level{"some"}.only_if(terms.ignored.has_value(), "no label is known to be ignored");
  some.key = "ignored";
  some.hint = scope.contract.hint("no row ever has the label " + scope.contract["ignored"],
                                  "ignored", "none");
  return {.name = "ignored",
          .meaning = "whether some rows have the ignored label",
          .levels = {{"none"}, some},
          .odds = 1};
}

void tidy_loss(LossCase& c, const Scope& scope) {
  Draw plainest;
  const int64_t most = std::max<int64_t>(c.world() > 16 ? 3 : 6, kLargeBatch / c.world());
  if (c.world() > 2 && std::ranges::max(c.rows) > most && !scope.fixed.contains("most_rows"))
    set_most_rows(c.rows, most, plainest);
  for (int64_t& rows : c.rows) rows = std::max(rows, scope.as<LossTerms>().min_rows);
  if (std::reduce(c.rows.begin(), c.rows.end()) < 2) *std::ranges::max_element(c.rows) = 2;
  for (size_t rank = 0; rank < c.ignored.size(); ++rank)
    c.ignored[rank] = std::min(c.ignored[rank], c.rows[rank]);
  if (c.ignored == c.rows) --*std::ranges::max_element(c.ignored);
  if (std::reduce(c.ignored.begin(), c.ignored.end()) == 0) c.ignored.clear();
  c.rows_change = c.rows_change && c.steps > 1;
}

std::vector<LossCase> simpler_losses(const LossCase& c) {
  std::vector<LossCase> all;
  // The rows of a later step may be at fault, and not the steps before it.
  for (int64_t step = 1; c.rows_change && step < c.steps; ++step) {
    LossCase& alone = all.emplace_back(at_step(c, step));
    alone.steps = 1;
    alone.rows_change = false;
  }
  for (const int64_t world : towards(c.world(), 1))
    all.push_back({Ints(world, 2), c.width, c.seed, c.steps});
  for (int64_t rank = 0; c.world() > 1 && rank < std::min<int64_t>(c.world(), 16); ++rank) {
    LossCase& fewer = all.emplace_back(c);
    fewer.rows.erase(fewer.rows.begin() + rank);
    if (c.ignored.empty()) continue;
    fewer.ignored.erase(fewer.ignored.begin() + rank);
    for (const int64_t count : towards(c.ignored[rank], 0))
      all.emplace_back(c).ignored[rank] = count;
  }
  for (const Ints& rows : simpler_rows(c.rows)) all.emplace_back(c).rows = rows;
  return all;
}

}  // namespace

Space loss_space(const Scope& scope) {
  const auto& terms = scope.as<LossTerms>();
  SpaceOf<LossCase> space({});
  space.add(
      world_field(scope.max_world), [](const LossCase& c) { return c.world(); }, set_loss_world);
  Field spread = spread_field(scope);
  spread.levels.pop_back();  // The whole batch has rows.
  spread.levels.back().is_moot = terms.min_rows > 0;
  space.add(
      std::move(spread), [](const LossCase& c) { return spread_of(c.rows); },
      [](LossCase& c, int64_t level, Draw& draw) {
        set_spread(c.rows, static_cast<Spread>(level), draw);
      });
  space.add(
      {.name = "most_rows",
       .meaning = "the most rows on a rank",
       .range = {.values = {2, 1, 3},
                 .large = {kLargeBatch / 2},
                 .low = 1,
                 .common = 6,
                 .high = kLargeBatch / 2,
                 .limit = kMaxRows / 2,
                 .least = 1,
                 .budget = 2 * kMaxRows},
       .bounds = {terms.min_rows, INT64_MAX, "min-rows leaves that out"}},
      [](const LossCase& c) { return std::ranges::max(c.rows); },
      [](LossCase& c, int64_t most, Draw& draw) { set_most_rows(c.rows, most, draw); });
  space.add(
      coincidence_field(scope), [](const LossCase& c) { return coincidence_of(c.rows); },
      [](LossCase& c, int64_t level, Draw& draw) {
        set_coincidence(c.rows, static_cast<Coincidence>(level), draw);
      });
  space.add({.name = "width",
             .meaning = "of the features, and the number of classes",
             .range = {.values = {3, 2, 6},
                       .low = 2,
                       .common = 6,
                       .high = 33,
                       .limit = kMaxWidth,
                       .least = 3,
                       .budget = 8 * kMaxWidth}},
            &LossCase::width);
  space.add(
      ignored_field(scope, terms), [](const LossCase& c) { return !c.ignored.empty(); },
      set_ignored);
  space.add({.name = "steps",
             .meaning = "that one loss takes in a row",
             .range = {.values = {1, terms.steps},
                       .low = 1,
                       .common = terms.steps,
                       .high = terms.steps,
                       .least = 1},
             .hint = scope.contract.hint("its state is each rank's own on purpose", "steps", "1"),
             .bounds = {1, terms.steps, "the contract has fewer steps"}},
            &LossCase::steps);
  space.add({.name = "rows_change",
             .meaning = "whether later steps have other rows",
             .levels = {{"false"},
                        Level{"true"}
                            .moot_if(terms.steps == 1)
                            .unless(scope, "batch-size", {"fixed"},
                                    "every step has as many rows as the first")}},
            &LossCase::rows_change);
  space.add({.name = "seed",
             .meaning = "of the values",
             .range = {.common = 9999, .high = 9999, .limit = INT32_MAX}},
            &LossCase::seed);
  space.tidy_with([&scope](LossCase& c) { tidy_loss(c, scope); });
  space.also_shrink_with(simpler_losses);
  return space;
}

}  // namespace rankcheck::properties
