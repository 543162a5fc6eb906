// Internal. What varies in the cases of a sharded sampler. `Typed` is its Case, or a loader's.
#pragma once

#include <rankcheck/properties/shared/samplers/fields.h>
#include <rankcheck/properties/shared/samplers/sharded_case.h>

namespace rankcheck::properties::sampler {

enum class Division { kEven, kRemainder, kFewerThanRanks, kUnderHalfTheRanks };

Division division_of(const Case& c);
void set_division(Case& c, int64_t level, Draw& draw);

harness::Field batch_field(const Scope& scope);
harness::Field size_field(const Terms& terms);
harness::Field division_field(const Scope& scope, const Terms& terms);
harness::Field drop_last_field(const Scope& scope);
harness::Field shuffle_field(const Scope& scope);

// For add_plan and for also_shrink_with.
bool may_starve(const Case& c);
std::vector<Case> simpler(const Case& c);

// All but the rest of the plan.
template <typename Typed>
void add_sharding(harness::SpaceOf<Typed>& space, const Scope& scope, const Terms& terms,
                  harness::Field size) {
  space.add(ranks_field(terms.loop, scope.max_world),
            [](auto& c) -> auto& { return c.plan.world; });
  space.add(
      batch_field(scope), [](const Case& c) { return c.batch_size.value_or(0); },
      [](Case& c, int64_t size, Draw&) {
        c.batch_size = size > 0 ? std::optional(size) : std::nullopt;
      });
  space.add(std::move(size), &Case::size);
  space.add(division_field(scope, terms), division_of, set_division);
  space.add(drop_last_field(scope), &Case::drop_last);
  space.add(shuffle_field(scope), &Case::shuffle);
}

// The case whose fields are all as usual.
template <typename Typed>
Typed usual_case(const harness::Space& space) {
  Ints point;
  for (const harness::Field& field : space.fields) point.push_back(field.usual_value());
  Draw plainest;
  return std::any_cast<Typed>(space.build(point, {}, plainest));
}

template <typename Typed>
std::vector<Typed> deciding_cases(const harness::Space& space, const Scope& scope,
                                  const Terms& terms) {
  std::vector<Typed> cases;
  for (const auto& [world, size] : {std::pair{2, 13}, {3, 131}}) {
    Typed& c = cases.emplace_back(usual_case<Typed>(space));
    c.plan.world = terms.loop.is_alone ? 1 : world;
    c.plan.epochs = 1;
    c.size = std::min<int64_t>(size, terms.loop.max_size);
    if (scope.takes("batch_size")) c.batch_size = 2;
  }
  return cases;
}

}  // namespace rankcheck::properties::sampler
