#include <fmt/format.h>
#include <rankcheck/properties/shared/samplers/fields.h>
#include <rankcheck/properties/stratified/labels.h>
#include <rankcheck/properties/stratified/parts.h>

namespace rankcheck::properties::stratified {
namespace {

using harness::Draw;
using harness::Field;
using harness::Level;
using harness::levels_named;
using harness::towards;
using Space = harness::SpaceOf<Case>;

// The last of each is an impossible set-up.
enum class Sizes { kEqual, kUnequal, kFewerThanRanks };
enum class Slots { kWholeRounds, kLeftover, kTooFew };

Case with_sizes(const Ints& sizes) {
  Case c;
  resize_groups(c, sizes);
  return c;
}

Sizes sizes_of(const Case& c) {
  const auto [least, most] = std::ranges::minmax(c.sizes);
  return least < c.plan.world ? Sizes::kFewerThanRanks
         : least == most      ? Sizes::kEqual
                              : Sizes::kUnequal;
}

void set_sizes(Case& c, int64_t level, Draw& draw) {
  const auto wanted = static_cast<Sizes>(level);
  const int64_t world = c.plan.world;
  if (wanted == sizes_of(c)) return;
  const int64_t most =
      std::max(std::ranges::max(c.sizes), wanted == Sizes::kUnequal ? world + 1 : world);
  Ints sizes(c.groups(), most);
  for (int64_t& size : sizes) size = wanted == Sizes::kEqual ? most : draw.edgy(world, most, world);
  const int64_t odd = draw.uniform(0, c.groups() - 1);
  sizes[(odd + 1) % c.groups()] = most;
  if (wanted != Sizes::kEqual)
    sizes[odd] =
        wanted == Sizes::kUnequal ? draw.edgy(world, most - 1, world) : draw.uniform(1, world - 1);
  resize_groups(c, sizes);
}

void set_largest(Case& c, int64_t most, Draw& /*draw*/) {
  const int64_t before = std::ranges::max(c.sizes);
  Ints sizes = c.sizes;
  for (int64_t& size : sizes) size = size == before ? most : std::min(size, most);
  resize_groups(c, sizes);
}

Level integers_only(const Scope& scope, const std::string& name, const char* trait) {
  return Level{name, trait}.unless(scope, "labels", {"integers"},
                                   "labels are always a list of integers from 0 up");
}

// Identifiers must be asked for: a sound sampler may keep a table as long as its largest label.
Field label_type_field(const Scope& scope) {
  const bool has_identifiers =
      scope.contract["labels"] == "identifiers" || scope.fixed.contains("labels");
  return {
      .name = "label_type",
      .meaning = "0, 1, 2 and so on; other integers; negative ones; strings; integers from 2^53",
      .levels = {{"counting"},
                 {"integers"},
                 integers_only(scope, "negative", ""),
                 integers_only(scope, "strings", ""),
                 Level{"identifiers"}.only_if(has_identifiers,
                                              "--contract labels=identifiers adds them")},
      .odds = 1};
}

void add_groups(Space& space, const Terms& terms) {
  const int64_t fewest = terms.groups_per_batch.value_or(1);
  space.add(
      {.name = "groups",
       .meaning = "how many there are",
       .range = {.values = {2, 1, 3, 5},
                 .low = 1,
                 .common = fewest + 4,
                 .high = fewest + 32,
                 .least = 1},
       .bounds = {fewest, terms.loop.max_size, "groups-per-batch or max-size leaves that out"}},
      [](const Case& c) { return c.groups(); },
      [](Case& c, int64_t groups, Draw&) {
        Ints sizes = c.sizes;
        sizes.resize(groups, std::ranges::max(sizes));
        resize_groups(c, sizes);
      });
  // Orders can be compared from 41 on, and more strictly from about 520.
  space.add(
      {.name = "largest",
       .meaning = "the size of the largest group",
       .range = {.values = {4, 1, 2, 3, 9, 41},
                 .large = {1025},
                 .low = 1,
                 .common = 43,
                 .high = 700,
                 .limit = sampler::kMaxSize / 2,
                 .least = 1,
                 .budget = 1'000'000},
       .bounds = {1, terms.loop.max_size, "max-size leaves that out"}},
      [](const Case& c) { return std::ranges::max(c.sizes); }, set_largest);
  space.add(
      {.name = "sizes",
       .meaning = "of the groups; fewer samples than ranks must be refused",
       .levels = {{"equal"},
                  {"unequal"},
                  Level{.name = "fewer-than-ranks", .alone = true}.moot_if(terms.loop.is_alone)},
       .usual = 1,
       .odds = 1},
      sizes_of, set_sizes);
}

void add_labels(Space& space, const Scope& scope) {
  space.add({.name = "order",
             .meaning = "whether each group's samples lie together",
             .levels = levels_named({"in-runs", "mixed"}),
             .odds = 1,
             .has_traits = false},
            is_mixed, [](Case& c, int64_t level, Draw& draw) { set_mixed(c, level != 0, draw); });
  space.add(label_type_field(scope), label_type_of, [](Case& c, int64_t level, Draw& draw) {
    set_label_type(c, static_cast<LabelType>(level), draw);
  });
  Field containers{"container", "what the labels come in", {{"list"}}};
  for (const char* name : {"array", "tensor"}) {
    containers.levels.push_back(
        integers_only(scope, name, "not a list")
            .only_if(scope.takes(name), "the subject cannot be given that"));
  }
  space.add(std::move(containers), &Case::container);
}

void add_batches(Space& space, const Scope& scope, int64_t usual, bool may_be_too_few) {
  const auto& terms = scope.as<Terms>();
  space.add(sampler::as_argument({.name = "batch_size",
                                  .meaning = "on each rank",
                                  .range = {.values = {usual, 1, 3, 5, 32},
                                            .low = 1,
                                            .common = 16,
                                            .high = 130,
                                            .limit = 1 << 20,
                                            .least = 1}},
                                 scope, 1),
            &Case::batch_size);
  const auto slots_of = [terms](const Case& c) {
    if (c.batch_size < c.due_groups(terms)) return Slots::kTooFew;
    return c.batch_size % c.groups() == 0 ? Slots::kWholeRounds : Slots::kLeftover;
  };
  const Field::Bounds given = space.fields.back().bounds;
  space.add({.name = "slots",
             .meaning = "whether the groups divide a batch; too few must be refused",
             .levels = {{"whole-rounds"},
                        {"leftover"},
                        Level{.name = "too-few", .alone = true}.moot_if(!may_be_too_few)},
             .odds = 1},
            slots_of, [=](Case& c, int64_t level, Draw& draw) {
              const auto wanted = static_cast<Slots>(level);
              if (wanted == slots_of(c) || given.low == given.high) return;
              const int64_t whole = std::max<int64_t>(1, c.batch_size / c.groups()) * c.groups();
              c.batch_size = wanted == Slots::kTooFew     ? draw.uniform(1, c.due_groups(terms) - 1)
                             : wanted == Slots::kLeftover ? whole + draw.uniform(1, c.groups() - 1)
                                                          : whole;
            });
  const auto strategy = static_cast<int>(terms.strategy.value_or(Strategy::kOversample));
  space.add(sampler::as_argument({.name = "strategy",
                                  .meaning = "if the subject takes one",
                                  .levels = levels_named(strategy_names()),
                                  .odds = 1},
                                 scope, strategy_names()[strategy]),
            &Case::strategy);
}

std::vector<Case> simpler(const Case& c) {
  std::vector<Case> all;
  if (c.plan.has_only_next_step()) std::ranges::reverse(all.emplace_back(c).plan.steps);
  const auto add = [&](const Ints& sizes) -> Case& {
    resize_groups(all.emplace_back(c), sizes);
    return all.back();
  };
  for (const int64_t world : towards(c.plan.world, 1)) {
    Ints sizes = c.sizes;
    for (int64_t& size : sizes)
      size = std::max<int64_t>(
          1, size / c.plan.world * world + std::min(size % c.plan.world, world - 1));
    add(sizes).plan.world = world;
  }
  for (int64_t group = 0; group < std::min<int64_t>(c.groups(), 12); ++group) {
    Ints sizes = c.sizes;
    sizes[group] = 0;
    if (c.groups() > 1) add(sizes).batch_size -= std::max<int64_t>(1, c.batch_size / c.groups());
    for (const int64_t size : towards(c.sizes[group], c.groups() > 1 ? 0 : 1)) {
      sizes[group] = size;
      add(sizes);
    }
  }
  for (const int64_t each : towards(c.batch_size / c.groups(), 0))
    all.emplace_back(c).batch_size = each * c.groups() + c.batch_size % c.groups();
  return all;
}

}  // namespace

void measure_pinned_labels(Scope& scope) {
  if (!scope.fixed.contains("labels")) return;
  const Case c = Case::read({{"world", 1}, {"labels", scope.fixed["labels"]}, {"batch_size", 1}});
  scope.subject["labels"] = {
      {"size", c.size()}, {"groups", c.groups()}, {"smallest", std::ranges::min(c.sizes)}};
}

// With pinned labels, a case is built on one sample for each group, and the pin is written over it.
harness::Space space(const Scope& scope) {
  const auto& terms = scope.as<Terms>();
  const Json pinned = scope.described("labels");
  const int64_t size = pinned.is_null() ? 0 : pinned["size"].get<int64_t>();
  const int64_t groups = pinned.is_null() ? 1 : pinned["groups"].get<int64_t>();
  const int64_t most =
      pinned.is_null() ? scope.max_world : std::min<int64_t>(scope.max_world, pinned["smallest"]);
  Space space(with_sizes(Ints(groups, 1)));
  space.add(sampler::ranks_field(terms.loop, most), [](auto& c) -> auto& { return c.plan.world; });
  if (pinned.is_null()) add_groups(space, terms);
  add_batches(space, scope,
              pinned.is_null() ? 2 : std::max(2 * groups, std::min<int64_t>(32, size / 4)),
              pinned.is_null());
  if (pinned.is_null()) add_labels(space, scope);
  sampler::add_plan(space, scope, false, [](const Case& c) {
    return c.plan.world == 1 ||
           std::ranges::any_of(c.sizes, [&](int64_t own) { return own % c.plan.world != 0; });
  });
  space.tidy_with([size](Case& c) {
    if (c.has_strings()) c.container = Container::kList;
    c.plan.fit_to(std::max(size, c.size()));
  });
  if (pinned.is_null()) space.also_shrink_with(simpler);
  return space;
}

std::string outside(const Case& c, const Scope& scope) {
  const auto& terms = scope.as<Terms>();
  if (c.size() > terms.loop.max_size) return "it has more samples than max-size";
  if (scope.fixed.contains("labels")) {
    const Level type = label_type_field(scope).levels[static_cast<int>(label_type_of(c))];
    if (!type.left_out.empty())
      return fmt::format("the labels are {}, and {}", type.name, type.left_out);
  }
  if (c.obstacle(terms).empty() && c.share() * c.plan.world > sampler::kMaxSize &&
      c.strategy == Strategy::kOversample) {
    return fmt::format("an oversampled epoch would pass the limit of {}",
                       harness::counted(sampler::kMaxSize, "draw"));
  }
  return "";
}

std::vector<Json> deciding_cases(const Scope& scope) {
  if (scope.takes("strategy")) return {};
  const auto& terms = scope.as<Terms>();
  const harness::Space all = space(scope);
  const auto value_of = [&](const char* name) { return all.find(name)->usual_value(); };
  const Field::Bounds& given = all.find("batch_size")->bounds;
  const int64_t groups = std::max<int64_t>(2, terms.groups_per_batch.value_or(0));
  const int64_t batch_size = given.low == given.high ? given.low : groups;
  Ints sizes(groups, 4 * batch_size);
  sizes[0] *= 3;
  Case c = with_sizes(sizes);
  c.batch_size = batch_size;
  c.strategy = static_cast<Strategy>(value_of("strategy"));
  c.plan = {terms.loop.is_alone ? 1 : 2, value_of("seed"), value_of("epoch")};
  return {c.write()};
}

}  // namespace rankcheck::properties::stratified
