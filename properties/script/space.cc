#include <rankcheck/properties/script/case.h>
#include <rankcheck/properties/script/parts.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr int64_t kMostRngSeed = 999999;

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
  for (const auto& [world, nodes] : layouts)
    cases.push_back(ScriptCase{world, nodes, draw.uniform(0, kMostRngSeed)}.write());
  return cases;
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
  space.first_cases = [&scope](Draw& draw) { return first_script_cases(scope, draw); };
  Draw plainest;
  space.default_cases = std::ssize(space.first_cases(plainest));
  return space;
}

}  // namespace rankcheck::properties::script
