#include <fmt/ranges.h>
#include <rankcheck/properties/script/case.h>
#include <rankcheck/properties/script/mishaps/aims.h>
#include <rankcheck/properties/script/parts.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr int64_t kMostRngSeed = 999999;
constexpr int64_t kMostStep = 4095;  // that a profile knows

// Zero unless a command starts the ranks.
int64_t set_nodes(const Scope& scope) {
  const Json layout = scope.described("layout");
  return layout.is_null() ? 0 : layout.value("nodes", 1);
}

// The sizes of a command's groups after its first.
Ints later_ranks(const Scope& scope) {
  const Json layout = scope.described("layout");
  return layout.is_null() ? Ints() : layout.value("later_ranks", Ints());
}

// 2 ranks, 3 ranks, and 4 ranks on 2 nodes, as far as the pins and the script allow.
std::vector<Json> first_script_cases(const Scope& scope, Draw& draw) {
  const int64_t ranks = set_ranks(scope);
  const int64_t nodes = set_nodes(scope);
  std::vector<std::pair<int64_t, int64_t>> layouts;
  for (const int64_t usual : {2, 3, 4}) {
    const int64_t pinned = scope.pinned("nodes", 1);
    const int64_t world = scope.pinned("world", ranks > 0    ? ranks
                                                : pinned > 1 ? (usual - 1) / 2 * pinned + pinned
                                                             : std::min(usual, scope.max_world));
    const bool is_split =
        usual == 4 && nodes == 0 && world % 2 == 0 && (world >= 4 || scope.fixed.contains("world"));
    const std::pair layout(world,
                           scope.pinned("nodes", is_split ? 2 : std::max<int64_t>(nodes, 1)));
    if (std::ranges::count(layouts, layout) == 0) layouts.push_back(layout);
  }
  for (const int64_t world : scope.fixed.contains("world") ? Ints() : later_ranks(scope))
    layouts.emplace_back(world, world % nodes == 0 ? nodes : 1);
  std::vector<Json> cases;
  for (const auto& [world, nodes] : layouts) {
    Json& c = cases.emplace_back(ScriptCase{world, nodes, draw.uniform(0, kMostRngSeed)}.write());
    if (scope.fixed.value("event", Json("none")) != "none")
      c.update({{"rank", world - 1}, {"step", kUsualStep}});
    for (const char* field : {"event", "also", "rank", "step", "way"}) {
      if (scope.fixed.contains(field)) c[field] = scope.fixed[field];
    }
  }
  return cases;
}

// Only aimed cases have an event, since one that nothing notices is a run lost.
void add_event_fields(SpaceOf<ScriptCase>& space, const Scope& scope) {
  Field event{"event", "something rare that the run meets"};
  const Names never = scope.contract.list("never");
  for (const std::string& name : event_names()) {
    Level& level = event.levels.emplace_back(Level{name});
    if (name == "none") continue;
    level = level.only_if(!contains(never, name), "the contract has never=" + name)
                .moot_if(scope.fixed.value("event", Json()) != name);
    Names more = never;
    std::erase(more, "none");
    more.push_back(name);
    level.key = "never";
    level.hint =
        scope.contract.hint("that cannot happen", "never", fmt::to_string(fmt::join(more, ",")));
  }
  space.add(event, &ScriptCase::event);
  event.name = "also";
  event.meaning = "a second event, one step later";
  for (Level& level : event.levels) level.is_moot = level.name != "none";
  space.add(event, &ScriptCase::also);
  const auto add_number = [&](Field field, int64_t least, int64_t ScriptCase::* member) {
    field.has_traits = false;
    field.range = {.values = {least},
                   .low = least,
                   .common = least,
                   .high = field.name == "rank" ? kMaxWorld - 1 : kMostStep,
                   .limit = INT32_MAX,
                   .least = least};
    field.range.shrinks = field.name != "way";
    space.add(std::move(field), member);
    space.matters_if([](const ScriptCase& c) { return c.event != 0; });
  };
  add_number({"rank", "the rank that the event strikes, or strikes first"}, 0, &ScriptCase::rank);
  add_number({"step", "the step at which it does"}, 1, &ScriptCase::step);
  add_number({"way", "which signal, which length of the data, or which trait of a batch"}, 0,
             &ScriptCase::way);
  space.tidy_with([](ScriptCase& c) {
    c.rank = std::min(c.rank, c.world - 1);
    if (c.event == 0) c = c.without_event();
  });
  space.aimed_cases = [&scope](bool more) { return aimed_cases(scope, more); };
}

}  // namespace

int64_t set_ranks(const Scope& scope) {
  const Json layout = scope.described("layout");
  return layout.is_null() ? 0 : layout.value("ranks", 0);
}

bool can_run_alone(const Scope& scope) {
  const Json layout = scope.described("layout");
  return layout.is_null() || layout.at("can_run_alone") == true || !scope.one_process_with.empty();
}

Space script_space(const Scope& scope) {
  SpaceOf<ScriptCase> space({});
  Field world = world_field(scope.max_world);
  world.range.least = std::min<int64_t>(2, scope.max_world);
  world.range.low = scope.fixed.contains("world") ? 1 : world.range.least;
  world.range.odd.reset();
  world.range.large.clear();
  std::erase_if(world.range.values,
                [&](int64_t each) { return each < world.range.least || each > 4; });
  if (const int64_t ranks = set_ranks(scope)) {
    Ints& sizes = world.range.values = later_ranks(scope);
    sizes.insert(sizes.begin(), ranks);
    world.range.shrinks = false;
    world.bounds = {std::ranges::min(sizes), std::ranges::max(sizes),
                    "it starts " + counted(ranks, "rank") + " by itself"};
  }
  space.add(world, &ScriptCase::world);

  Field nodes{"nodes", "how many nodes the ranks are shared among"};
  nodes.range = {
      .values = {1, 2}, .low = 1, .common = 2, .high = 4, .limit = kMaxWorld, .least = 1};
  nodes.hint = "It needs several nodes, where RANK and LOCAL_RANK differ.";
  if (const int64_t count = set_nodes(scope))
    nodes.bounds = {later_ranks(scope).empty() ? count : 1, count,
                    "it starts its ranks by itself, on " + counted(count, "node")};
  space.add(nodes, &ScriptCase::nodes);

  // A run is too slow to be spent on a smaller seed, so a seed counts as simplest whatever it is.
  const auto add_seed = [&](Field field, int64_t ScriptCase::* member) {
    field.has_traits = false;
    field.range.limit = INT32_MAX;
    field.range.shrinks = false;
    space.add(std::move(field), member);
  };
  add_seed({.name = "rng_seed",
            .meaning = "rank r starts with its generators seeded by this plus r",
            .range = {.common = kMostRngSeed, .high = kMostRngSeed}},
           &ScriptCase::rng_seed);
  add_seed({.name = "hash_seed",
            .meaning = "rank r has this plus r modulo 4 as its PYTHONHASHSEED",
            .range = {.values = {1}, .low = 1, .common = 3, .high = 3, .least = 1}},
           &ScriptCase::hash_seed);
  add_event_fields(space, scope);
  space.first_cases = [&scope](Draw& draw) { return first_script_cases(scope, draw); };
  Draw plainest;
  space.default_cases = std::ssize(space.first_cases(plainest));
  return space;
}

}  // namespace rankcheck::properties::script
