// Internal. The fields that the spaces of both sampler kinds share. Such a case has a `plan`.
#pragma once

#include <rankcheck/properties/shared/samplers/plan.h>

namespace rankcheck::properties::sampler {

// A field that is an argument of the subject's. It keeps to the value that --arg gives it, or to
// `otherwise` if the subject has no such argument.
harness::Field as_argument(harness::Field field, const Scope& scope, const Json& otherwise);

harness::Field ranks_field(const LoopTerms& terms, int64_t most);
harness::Field seed_field(const Scope& scope, bool has_order);
harness::Field epoch_field(const Scope& scope);
harness::Field run_field();
harness::Field step_field(const Scope& scope, bool is_first);

// All but the world. `has_order` is true if the contract says what every seed means, and
// `may_starve(c)` if a long run of this case could show a sample that is never drawn.
template <typename Case, typename MayStarve>
void add_plan(harness::SpaceOf<Case>& space, const Scope& scope, bool has_order,
              MayStarve may_starve) {
  space.add(step_field(scope, true), [](auto& c) -> auto& { return c.plan.steps[0]; });
  space.add(step_field(scope, false), [](auto& c) -> auto& { return c.plan.steps[1]; });
  space.add(
      run_field(), [](const Case& c) { return c.plan.epochs >= kLongRun; },
      [](Case& c, int64_t level, Draw&) { c.plan.epochs = level == 0 ? 1 : kLongRun; });
  space.matters_if(
      [may_starve](const Case& c) { return c.plan.epochs < kLongRun || may_starve(c); });
  space.add(seed_field(scope, has_order), [](auto& c) -> auto& { return c.plan.seed; });
  space.add(epoch_field(scope), [](auto& c) -> auto& { return c.plan.epoch; });
  space.add(
      {.name = "stop_after",
       .meaning = "the items before a break, or before a state is saved",
       .range = {.values = {1, 0, 2}, .common = 12, .high = 300, .limit = kMaxSize, .least = 1}},
      [](auto& c) -> auto& { return c.plan.stop_after; });
  space.add({.name = "rng_seed",
             .meaning = "of the global generators, which differ by rank",
             .range = {.common = 1'000'000, .high = 1'000'000, .limit = INT32_MAX}},
            [](auto& c) -> auto& { return c.plan.rng_seed; });
}

}  // namespace rankcheck::properties::sampler
