#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/shared/tensors/fields.h>
#include <rankcheck/properties/shared/tensors/reduction.h>

#include <numeric>

namespace rankcheck::properties {
namespace {

using namespace harness;

Ints first_ranks(int64_t count) {
  Ints ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

// Gives the setting this world and group, and each member the layouts of the old member `kept`.
Ints seat(Setting& setting, int64_t world, Ints group, Ints kept) {
  for (std::vector<Layout>* layouts : {&setting.layout, &setting.upstream_layout}) {
    std::vector<Layout> own;
    for (const int64_t member : kept) own.push_back((*layouts)[member]);
    *layouts = std::move(own);
  }
  setting.untracked =
      (std::ranges::find(kept, setting.untracked) - kept.begin()) % std::ssize(kept);
  setting.world = world;
  setting.group = std::move(group);
  setting.after_another = setting.after_another && setting.is_subgroup();
  return kept;
}

// The new members take after the old in turn.
Ints seat_in_turn(Setting& setting, int64_t world, Ints group) {
  Ints kept = first_ranks(group.empty() ? world : std::ssize(group));
  for (int64_t& member : kept) member %= setting.members();
  return seat(setting, world, std::move(group), std::move(kept));
}

bool is_program(const Scope& scope) { return scope.described("is_program") == true; }

}  // namespace

Ints keep_ranks(Setting& setting, const Ints& ranks) {
  Ints group;
  Ints kept;
  for (int64_t member = 0; member < setting.members(); ++member) {
    const auto found = std::ranges::find(ranks, setting.rank_of(member));
    if (found == ranks.end()) continue;
    kept.push_back(member);
    if (!setting.group.empty()) group.push_back(found - ranks.begin());
  }
  if (kept.empty()) return seat(setting, std::ssize(ranks), {std::ssize(ranks) - 1}, {0});
  return seat(setting, std::ssize(ranks), std::move(group), std::move(kept));
}

Ints set_world(Setting& setting, int64_t world) {
  return world <= setting.world ? keep_ranks(setting, first_ranks(world))
                                : seat_in_turn(setting, world, setting.group);
}

Grouping grouping_of(const Setting& setting) {
  if (!setting.is_subgroup()) return setting.group.empty() ? Grouping::kNone : Grouping::kWorld;
  if (setting.after_another) return Grouping::kAfterAnother;
  return setting.group[0] == 0 ? Grouping::kSubgroup : Grouping::kWithoutRankZero;
}

Ints set_grouping(Setting& setting, Grouping grouping, const Scope& scope, Draw& draw) {
  // Only its size matters here: the pin is written over the case.
  if (const Json pin = scope.fixed.value("group", Json()); pin.is_array() && !pin.empty())
    return seat_in_turn(setting, setting.world, first_ranks(std::ssize(pin)));
  const int64_t members = setting.members();
  setting.after_another = grouping == Grouping::kAfterAnother;
  if (grouping <= Grouping::kWorld || setting.world == 1)
    return seat_in_turn(setting, members,
                        grouping == Grouping::kNone ? Ints() : first_ranks(members));
  Ints group = setting.group;
  if (!setting.is_subgroup()) {
    group = first_ranks(setting.world);
    group.erase(group.begin() +
                (grouping == Grouping::kWithoutRankZero ? 0 : draw.uniform(1, setting.world - 1)));
    for (auto index = std::ssize(group); --index > 0;) {
      if (draw.one_in(4)) group.erase(group.begin() + index);
    }
  }
  if (grouping == Grouping::kSubgroup) group[0] = 0;
  return seat_in_turn(setting, setting.world, std::move(group));
}

Field group_field(const Scope& scope, bool takes_group) {
  const auto passed = [&](const char* name, const char* trait) {
    return Level{name, trait}.only_if(takes_group, "the subject takes no group");
  };
  const auto subgroup = [&](const char* name) {
    return passed(name, "subgroup")
        .unless(scope, "groups", {"world"}, "it is only ever used on all ranks");
  };
  return {.name = "group",
          .meaning = "the group that it is passed, if it takes one",
          .levels = {{"none"},
                     passed("world", ""),
                     subgroup("subgroup"),
                     subgroup("without-rank-0"),
                     subgroup("after-another")},
          .odds = 3};
}

Field dtype_field(const Scope& scope, const std::string& op) {
  Field field{.name = "dtype", .meaning = "of the inputs", .each_with_sizes = true};
  Names before;
  for (const std::string& name : dtype_names()) {
    const std::string condition = "it never gets " + name;
    Level level = Level{name}
                      .among(scope, "dtypes", condition)
                      .only_if(can_reduce(op, dtype_named(name)),
                               fmt::format("op={} does not apply to that", op));
    // Shrinking has tried those before it. An integer type is suspect along with all after it.
    if (!is_floating(dtype_named(name)))
      level.hint = scope.contract.hint(condition, "dtypes", fmt::to_string(fmt::join(before, ",")));
    if (level.left_out.empty()) before.push_back(name);
    field.levels.push_back(std::move(level));
  }
  if (before.empty()) throw UsageError("op=" + op + " applies to none of the contract's dtypes");
  return field;
}

Field layout_field(const Scope& scope, bool is_upstream, int64_t most_dims) {
  Field field{.name = is_upstream ? "upstream_layout" : "layout",
              .meaning = is_upstream ? "how the upstream gradient lies in memory"
                                     : "how the input lies in memory",
              .levels = levels_named(is_upstream ? upstream_layouts() : input_layouts())};
  const Ints shape(is_program(scope) ? 0 : most_dims, 2);
  for (size_t index = 1; index < field.levels.size(); ++index) {
    Level& level = field.levels[index];
    level = level.unless(scope, "layout", {"contiguous"}, "it only ever meets contiguous tensors")
                .moot_if(shape.empty() || !shows(static_cast<Layout>(index), shape));
    level.trait = "a view";
  }
  return field;
}

Field layouts_field(const Scope& scope, bool is_unpromised) {
  return {.name = "layouts",
          .meaning = "whether the ranks' layouts differ",
          .levels = {{"alike"},
                     Level{"mixed"}
                         .unless(scope, "layout", {"contiguous"},
                                 "it only ever meets contiguous tensors")
                         .moot_if(is_program(scope))
                         .warns(is_unpromised, "when the ranks' layouts differ")},
          .odds = 1};
}

Field values_field() {
  return {.name = "values",
          .meaning =
              "counting up; using the whole precision; mostly zero; with NaN and the extremes; "
              "floats near 1; nearly all zero; the same on every rank",
          .levels = levels_named(value_styles()),
          .odds = 1,
          .with_sizes = static_cast<int64_t>(Style::kWide),
          .each_with_sizes = true};
}

Field mode_field(const Scope& scope, const CallTerms& terms) {
  using enum GradMode;
  const Contract& contract = scope.contract;
  const auto named = [&](GradMode mode) {
    return Level{grad_modes()[static_cast<int>(mode)]}.moot_if(is_program(scope));
  };
  const auto plain = [&](GradMode mode) {
    return named(mode).unless(scope, "modes", {"grad"}, "it is only ever called as in training");
  };
  const auto unpromised = [&](GradMode mode, const char* only, GradMode instead = kGrad) {
    Level level = named(mode)
                      .unless(scope, "modes", {"plain", "grad"}, "it never meets that")
                      .warns(contract["modes"] != "all", only, static_cast<int64_t>(instead));
    if (!level.only.empty())
      level.hint += "\nTo make it a failure: " + contract.spell({{"modes", "all"}});
    return level;
  };
  const Names dtypes = contract.list("dtypes");
  const char* some = "when some ranks' inputs need no gradient";
  return {.name = "mode",
          .meaning = "autograd's mode, and whose inputs need a gradient",
          .levels = {
              {grad_modes()[0]},
              plain(kNoGrad),
              plain(kUntracked).moot_if(!terms.tracks),
              (terms.tracks ? plain(kSomeUntracked) : unpromised(kSomeUntracked, some))
                  .moot_if(terms.is_local),
              unpromised(kBackward, "when the input needs a gradient")
                  .moot_if(terms.is_local || contract["gradient"] != "unchecked"),
              unpromised(kSomeUntrackedBackward, some, kSomeUntracked).moot_if(!terms.has_gradient),
              unpromised(kInference, "under inference mode"),
              unpromised(kAutocast, "under autocast")
                  .moot_if(!contains(dtypes, "float32") && !contains(dtypes, "bfloat16"))}};
}

Field seed_field() {
  return {.name = "seed",
          .meaning = "of the values",
          .range = {.common = 9999, .high = 9999, .limit = INT32_MAX}};
}

Field dims_field(Field::Bounds bounds) {
  return {.name = "dims",
          .meaning = "the input's number of dimensions",
          .range = {.values = {1, 2, 3, 4}, .low = 1, .common = 4, .high = 4, .least = 1},
          .bounds = std::move(bounds)};
}

Field width_field(bool has_any) {
  Field field{"width", "the largest of the input's other dimensions"};
  field.range = {
      .values = {2, 3, 1}, .low = 1, .common = 4, .high = 1100, .limit = kMaxElements, .least = 1};
  if (!has_any) field.range = {.values = {1}, .low = 1, .high = 1, .least = 1};
  return field;
}

void set_layout(std::vector<Layout>& layouts, Layout layout) {
  const bool is_mixed = std::ranges::min(layouts) < std::ranges::max(layouts);
  for (Layout& own : layouts) {
    if (!is_mixed || own != Layout::kContiguous) own = layout;
  }
}

bool has_mixed_layouts(const Setting& setting) {
  return std::ranges::min(setting.layout) < std::ranges::max(setting.layout) ||
         std::ranges::min(setting.upstream_layout) < std::ranges::max(setting.upstream_layout);
}

void set_mixed_layouts(Setting& setting, bool is_mixed, Draw& draw) {
  for (std::vector<Layout>* layouts : {&setting.layout, &setting.upstream_layout}) {
    const Layout odd = std::ranges::max(*layouts);
    std::ranges::fill(*layouts, odd);
    const int64_t members = setting.members();
    if (!is_mixed || members == 1) continue;
    for (Layout& own : *layouts) own = draw.one_in(2) ? Layout::kContiguous : odd;
    const int64_t first = draw.uniform(0, members - 1);
    (*layouts)[first] = Layout::kContiguous;
    (*layouts)[(first + draw.uniform(1, members - 1)) % members] = odd;
  }
}

int64_t width_of(const Ints& shape) { return shape.empty() ? 1 : std::ranges::max(shape); }

void set_width(Ints& shape, int64_t width, Draw& draw) {
  if (width <= width_of(shape)) {
    for (int64_t& size : shape) size = std::min(size, width);
  } else if (!shape.empty()) {
    for (int64_t& size : shape) size = draw.uniform(1, 3);
    shape[draw.uniform(0, std::ssize(shape) - 1)] = width;
  }
}

}  // namespace rankcheck::properties
