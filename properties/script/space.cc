#include <rankcheck/properties/script/case.h>
#include <rankcheck/properties/script/parts.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr int64_t kMostRngSeed = 999999;

// Zero unless the script starts a set number of ranks by itself.
int64_t spawned_ranks(const Scope& scope) {
  const Json spawns = scope.described("spawns");
  return spawns.is_null() ? 0 : spawns.value("ranks", 0);
}

// 2 ranks, 3 ranks, and 4 ranks on 2 nodes, as far as the pins and the script allow.
std::vector<Json> first_script_cases(const Scope& scope, Draw& draw) {
  const int64_t spawned = spawned_ranks(scope);
  const bool has_one_node = !scope.described("spawns").is_null();
  std::vector<std::pair<int64_t, int64_t>> layouts;
  for (const int64_t usual : {2, 3, 4}) {
    const int64_t pinned = scope.pinned("nodes", 1);
    const int64_t world = scope.pinned("world", spawned > 0  ? spawned
                                                : pinned > 1 ? (usual - 1) / 2 * pinned + pinned
                                                             : std::min(usual, scope.max_world));
    const bool is_split = usual == 4 && !has_one_node && world % 2 == 0 &&
                          (world >= 4 || scope.fixed.contains("world"));
    const std::pair layout(world, scope.pinned("nodes", is_split ? 2 : 1));
    if (std::ranges::count(layouts, layout) == 0) layouts.push_back(layout);
  }
  std::vector<Json> cases;
  for (const auto& [world, nodes] : layouts)
    cases.push_back(ScriptCase{world, nodes, draw.uniform(0, kMostRngSeed)}.write());
  return cases;
}

}  // namespace

Space script_space(const Scope& scope) {
  SpaceOf<ScriptCase> space({});
  Field world = world_field(scope.max_world);
  world.range.least = std::min<int64_t>(2, scope.max_world);
  world.range.low = scope.fixed.contains("world") ? 1 : world.range.least;
  world.range.odd.reset();
  world.range.large.clear();
  std::erase_if(world.range.values,
                [&](int64_t each) { return each < world.range.least || each > 4; });
  if (const int64_t ranks = spawned_ranks(scope))
    world.bounds = {ranks, ranks, "the script starts " + counted(ranks, "rank") + " by itself"};
  space.add(world, &ScriptCase::world);

  Field nodes{"nodes", "how many nodes the ranks are shared among"};
  nodes.range = {
      .values = {1, 2}, .low = 1, .common = 2, .high = 4, .limit = kMaxWorld, .least = 1};
  nodes.hint = "It needs several nodes, where RANK and LOCAL_RANK differ.";
  if (!scope.described("spawns").is_null())
    nodes.bounds = {1, 1, "the script starts its ranks by itself, on one node"};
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
  space.first_cases = [&scope](Draw& draw) { return first_script_cases(scope, draw); };
  Draw plainest;
  space.default_cases = std::ssize(space.first_cases(plainest));
  return space;
}

}  // namespace rankcheck::properties::script
