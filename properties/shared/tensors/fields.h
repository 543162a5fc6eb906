// Internal. The fields that the spaces of gathers, collectives and backends share.
//
// Such a case has a `setting` and a list of `calls`, each with a `dtype`. It also has
//   void follow(const Ints& kept, int64_t before)  to give its new members the parts of these old
//   ones; Ints largest_input() const                     the shape of the first call's largest
//   input; int64_t dims() const                           how many dimensions that has; int64_t
//   emptiest_member(Draw&) const           the one whose input may well need no gradient.
#pragma once

#include <rankcheck/properties/shared/tensors/setting.h>

#include <ranges>

namespace rankcheck::properties {

// Each of these changes who takes part, and returns for each new member the old one that it takes
// after.
harness::Ints keep_ranks(Setting& setting, const harness::Ints& ranks);
harness::Ints set_world(Setting& setting, int64_t world);

enum class Grouping { kNone, kWorld, kSubgroup, kWithoutRankZero, kAfterAnother };
Grouping grouping_of(const Setting& setting);
harness::Ints set_grouping(Setting& setting, Grouping grouping, const harness::Scope& scope,
                           harness::Draw& draw);

harness::Field group_field(const harness::Scope& scope, bool takes_group);
// `op` is the reduction, if there is one.
harness::Field dtype_field(const harness::Scope& scope, const std::string& op);
harness::Field layout_field(const harness::Scope& scope, bool is_upstream, int64_t most_dims);
harness::Field layouts_field(const harness::Scope& scope, bool is_unpromised);
harness::Field values_field();
harness::Field mode_field(const harness::Scope& scope, const CallTerms& terms);
harness::Field seed_field();
// The number of dimensions, and the largest size among those after the first.
harness::Field dims_field(harness::Field::Bounds bounds);
harness::Field width_field(bool has_any);

void set_layout(std::vector<Layout>& layouts, Layout layout);
bool has_mixed_layouts(const Setting& setting);
void set_mixed_layouts(Setting& setting, bool is_mixed, harness::Draw& draw);

// For the dimensions after the first.
int64_t width_of(const harness::Ints& shape);
void set_width(harness::Ints& shape, int64_t width, harness::Draw& draw);

// Torch's own `cat` raises on the other half type under autocast, and integers are not cast.
inline bool suits_autocast(Dtype dtype) {
  return dtype == Dtype::kFloat32 || dtype == Dtype::kBFloat16;
}

template <typename Case, typename Change>
void change_members(Case& c, Change change) {
  const int64_t before = c.setting.members();
  const harness::Ints kept = change(c.setting);
  c.follow(kept, before);
}

// Changes a part of the first call, in every call that has it alike. A stale cache may need that.
template <typename Case, typename Call, typename Part, typename Change>
void change_alike(Case& c, Part Call::* part, Change change) {
  const Part before = c.calls[0].*part;
  change(c.calls[0].*part);
  for (Call& call : c.calls) {
    if (call.*part == before) call.*part = c.calls[0].*part;
  }
}

template <typename Case>
void add_ranks(harness::SpaceOf<Case>& space, const harness::Scope& scope, bool takes_group) {
  using harness::Draw;
  space.add(
      harness::world_field(scope.max_world), [](const Case& c) { return c.setting.world; },
      [](Case& c, int64_t world, Draw&) {
        change_members(c, [&](Setting& setting) { return set_world(setting, world); });
      });
  space.add(
      group_field(scope, takes_group), [](const Case& c) { return grouping_of(c.setting); },
      [&scope](Case& c, int64_t level, Draw& draw) {
        change_members(c, [&](Setting& setting) {
          return set_grouping(setting, static_cast<Grouping>(level), scope, draw);
        });
      });
}

// For cases whose calls have a `shape` beside their first dimension.
template <typename Case>
void add_shape(harness::SpaceOf<Case>& space, const harness::Field::Bounds& dims) {
  using harness::Draw;
  using harness::Ints;
  using Call = decltype(Case::calls)::value_type;
  space.add(
      dims_field(dims), [](const Case& c) { return c.dims(); },
      [](Case& c, int64_t count, Draw&) {
        change_alike(c, &Call::shape, [&](Ints& shape) { shape.resize(count - 1, 2); });
      });
  space.add(
      width_field(dims.high > 1), [](const Case& c) { return width_of(c.calls[0].shape); },
      [](Case& c, int64_t width, Draw& draw) {
        change_alike(c, &Call::shape, [&](Ints& shape) { set_width(shape, width, draw); });
      });
  space.matters_if([](const Case& c) { return !c.calls[0].shape.empty(); });
}

// A case's dtype is the least plain among its calls, and before that any that the contract lacks.
template <typename Case>
void add_dtype(harness::SpaceOf<Case>& space, const harness::Scope& scope, const std::string& op) {
  harness::Field field = dtype_field(scope, op);
  const auto get = [allowed = field.values()](const Case& c) {
    return std::ranges::max(
        c.calls | std::views::transform([](const auto& call) { return call.dtype; }), {},
        [&](Dtype dtype) {
          return std::pair(std::ranges::count(allowed, static_cast<int64_t>(dtype)) == 0, dtype);
        });
  };
  space.add(std::move(field), get, [get](Case& c, int64_t level, harness::Draw&) {
    const Dtype before = get(c);
    for (auto& call : c.calls) {
      if (call.dtype == before) call.dtype = static_cast<Dtype>(level);
    }
  });
}

// The values, the inputs' layout and the seed.
template <typename Case>
void add_looks(harness::SpaceOf<Case>& space, const harness::Scope& scope, bool reduces,
               int64_t most_dims) {
  using harness::Draw;
  space.add(values_field(), [](auto& c) -> auto& { return c.setting.values; });
  space.matters_if([reduces](const Case& c) {
    // Two ranks add in only one order.
    const bool may_round = is_floating(c.calls[0].dtype) && (!reduces || c.setting.members() > 2);
    return c.setting.values == Style::kPlain ||
           (harness::count_of(c.largest_input()) >= 8 &&
            (c.setting.values != Style::kRounding || may_round));
  });
  space.add(seed_field(), [](auto& c) -> auto& { return c.setting.seed; });
  space.add(
      layout_field(scope, false, most_dims),
      [](const Case& c) { return std::ranges::max(c.setting.layout); },
      [](Case& c, int64_t level, Draw&) {
        set_layout(c.setting.layout, static_cast<Layout>(level));
      });
  space.matters_if(
      [](const Case& c) { return shows(std::ranges::max(c.setting.layout), c.largest_input()); });
}

// Whether the ranks' layouts differ. It must follow the layouts themselves.
template <typename Case>
void add_mixing(harness::SpaceOf<Case>& space, const harness::Scope& scope, bool is_unpromised) {
  space.add(
      layouts_field(scope, is_unpromised),
      [](const Case& c) { return has_mixed_layouts(c.setting); },
      [](Case& c, int64_t level, harness::Draw& draw) {
        set_mixed_layouts(c.setting, level != 0, draw);
      });
}

// The upstream gradient's layout, and the mode.
template <typename Case>
void add_autograd(harness::SpaceOf<Case>& space, const harness::Scope& scope,
                  const CallTerms& terms, int64_t most_dims) {
  using harness::Draw;
  harness::Field mode = mode_field(scope, terms);
  const bool has_backward =
      terms.has_gradient ||
      std::ranges::count(mode.values(), static_cast<int64_t>(GradMode::kBackward)) > 0;
  // Most of what a gradient can get wrong shows only in the plain mode.
  mode.odds = terms.has_gradient ? 3 : 2;
  space.add(
      std::move(mode), [](const Case& c) { return c.setting.mode; },
      [](Case& c, int64_t level, Draw& draw) {
        const bool had_untracked = c.setting.has_untracked();
        c.setting.mode = static_cast<GradMode>(level);
        if (!had_untracked) c.setting.untracked = c.emptiest_member(draw);
      });
  space.matters_if([](const Case& c) {
    return is_floating(c.calls[0].dtype) && (c.setting.members() > 1 || !c.setting.has_untracked());
  });
  space.add(
      layout_field(scope, true, has_backward ? most_dims : 0),
      [](const Case& c) { return std::ranges::max(c.setting.upstream_layout); },
      [](Case& c, int64_t level, Draw&) {
        set_layout(c.setting.upstream_layout, static_cast<Layout>(level));
      });
  space.matters_if([terms](const Case& c) {
    return Manner(c.setting, terms, true, c.calls[0].dtype).backward &&
           shows(std::ranges::max(c.setting.upstream_layout), c.largest_input());
  });
}

// What the shared fields leave to mend. Given values fit only the sizes that they came with, so
// such a case goes back to its recipe.
template <typename Case>
void tidy_calls(Case& c) {
  for (auto& call : c.calls) {
    call.inputs = call.upstream = {};
    if (c.setting.mode == GradMode::kAutocast && !suits_autocast(call.dtype))
      c.setting.mode = GradMode::kGrad;
  }
}

// The case without one of its calls, or of its ranks, or with one rank's layout plain.
template <typename Case>
std::vector<Case> with_a_part_less(const Case& c) {
  std::vector<Case> all;
  for (auto index = std::ssize(c.calls); c.calls.size() > 1 && index-- > 0;) {
    auto& calls = all.emplace_back(c).calls;
    calls.erase(calls.begin() + index);
  }
  const int64_t tried = std::min<int64_t>(c.setting.world, 16);
  for (int64_t dropped = 0; dropped < tried && c.setting.world > 1; ++dropped) {
    if (c.setting.group == harness::Ints{dropped}) continue;
    harness::Ints ranks;
    for (int64_t rank = 0; rank < c.setting.world; ++rank) {
      if (rank != dropped) ranks.push_back(rank);
    }
    change_members(all.emplace_back(c),
                   [&](Setting& setting) { return keep_ranks(setting, ranks); });
  }
  for (const auto layouts : {&Setting::layout, &Setting::upstream_layout}) {
    const std::vector<Layout>& own = c.setting.*layouts;
    const bool is_mixed = std::ranges::min(own) < std::ranges::max(own);
    for (int64_t member = 0; is_mixed && member < std::min(tried, std::ssize(own)); ++member) {
      if (own[member] != Layout::kContiguous)
        (all.emplace_back(c).setting.*layouts)[member] = Layout::kContiguous;
    }
  }
  return all;
}

// The case with one of a call's other dimensions gone or smaller, or with a later call's dtype
// plainer.
template <typename Case>
void add_plainer_calls(const Case& c, std::vector<Case>& all) {
  for (size_t index = 0; index < c.calls.size(); ++index) {
    const auto& call = c.calls[index];
    const auto next = [&]() -> auto& { return all.emplace_back(c).calls[index]; };
    for (int64_t dim = 0; dim < std::ssize(call.shape); ++dim) {
      harness::Ints& shape = next().shape;
      shape.erase(shape.begin() + dim);
      for (const int64_t size : harness::towards(call.shape[dim], 1)) next().shape[dim] = size;
    }
    for (int dtype = 0; c.calls.size() > 1 && dtype < static_cast<int>(call.dtype); ++dtype)
      next().dtype = static_cast<Dtype>(dtype);
  }
}

}  // namespace rankcheck::properties
