#include <rankcheck/properties/loader/parts.h>

#include <numeric>

namespace rankcheck::properties::loader {
namespace {

using harness::Level;

enum class Supply { kAsManyEach, kSomeOver, kFewerThanReaders, kFewerThanRanks };
enum class Cut { kEqual, kUnequal, kEmpty };

Supply supply_of(const Case& c) {
  if (c.shards() % c.readers() == 0) return Supply::kAsManyEach;
  if (c.shards() > c.readers()) return Supply::kSomeOver;
  return c.shards() < c.plan.world ? Supply::kFewerThanRanks : Supply::kFewerThanReaders;
}

Cut cut_of(const Case& c) {
  if (c.shard_sizes.empty()) return Cut::kEqual;
  const auto [shortest, longest] = std::ranges::minmax(c.shard_sizes);
  return shortest == 0 ? Cut::kEmpty : shortest == longest ? Cut::kEqual : Cut::kUnequal;
}

// Keeps the size, so with too few samples some shards are empty whatever the cut.
Ints cut_up(int64_t size, int64_t shards, Cut cut, Draw& draw) {
  if (cut == Cut::kEqual || size < shards / 2 + 1 || shards == 1) return evenly(size, shards);
  const int64_t filled =
      std::min(size, shards - (cut == Cut::kEmpty ? draw.uniform(1, shards / 2) : 0));
  Ints sizes;
  int64_t spare = size - filled;
  for (int64_t left = filled; left > 0; --left) {
    const int64_t more = left == 1 ? spare : draw.uniform(0, 2 * spare / left);
    sizes.push_back(1 + more);
    spare -= more;
  }
  while (std::ssize(sizes) < shards)
    sizes.insert(sizes.begin() + draw.uniform(0, std::ssize(sizes)), 0);
  return sizes;
}

// Moves the size as far as the cut needs, unless it is pinned.
void recut(Case& c, int64_t shards, Cut cut, const Scope& scope, Draw& draw) {
  if (!scope.as<Terms>().takes_shards) return;
  shards = std::max<int64_t>(1, shards);
  if (!scope.fixed.contains("size")) {
    if (cut == Cut::kEqual) c.size = std::max<int64_t>(1, c.size / shards) * shards;
    if (cut == Cut::kUnequal) c.size = std::max(c.size, shards + 1);
  }
  c.shard_sizes = cut_up(c.size, shards, cut, draw);
}

int64_t shards_for(const Case& c, Supply supply, Draw& draw) {
  const int64_t rounds = std::max<int64_t>(1, c.shards() / c.readers()) * c.readers();
  const auto between = [&](int64_t low, int64_t high) {
    return draw.uniform(low, std::max(low, high));
  };
  switch (supply) {
    case Supply::kAsManyEach:
      return rounds;
    case Supply::kSomeOver:
      return rounds + between(1, c.readers() - 1);
    case Supply::kFewerThanReaders:
      return between(c.plan.world, c.readers() - 1);
    case Supply::kFewerThanRanks:
      break;
  }
  return between(1, c.plan.world - 1);
}

}  // namespace

void add_shards(harness::SpaceOf<Case>& space, const Scope& scope) {
  const bool takes = scope.as<Terms>().takes_shards;
  const auto level = [&](const char* name, const Names& terms, const char* condition) {
    return Level{name}.unless(scope, "shards", terms, condition).moot_if(!takes);
  };
  // With 40, a shuffle of the shards alone has orders enough to be compared.
  harness::Field count{
      .name = "shards",
      .meaning =
          "their number, if the subject takes shards or files; --fix takes their lengths too",
      .range = {.values = {4, 1, 2, 3, 7, 40},
                .low = 1,
                .common = 12,
                .high = 64,
                .limit = kMaxShards,
                .least = 1},
      .with_sizes = 2};
  if (!takes) count.bounds = {0, 0, "the subject takes neither shards nor files"};
  space.add(
      std::move(count), [](const Case& c) { return c.shards(); },
      [&scope](Case& c, int64_t shards, Draw& draw) {
        recut(c, shards, c.shard_sizes.empty() ? Cut::kUnequal : cut_of(c), scope, draw);
      });
  const char* enough = "every worker of every rank has a shard";
  Level few =
      level("fewer-than-workers", {"enough", "even"}, enough).moot_if(!scope.takes("num_workers"));
  Level fewer = level("fewer-than-ranks", {"enough", "even"}, enough)
                    .moot_if(scope.as<Terms>().loop.is_alone);
  few.trait = fewer.trait = "fewer";
  space.add(
      {.name = "supply",
       .meaning = "whether the workers of all ranks divide the shards",
       .levels = {{"as-many-each"},
                  level("some-over", {"even"}, "all workers get as many shards, of one length"),
                  few,
                  fewer},
       .odds = 1},
      supply_of, [&scope](Case& c, int64_t wanted, Draw& draw) {
        const auto supply = static_cast<Supply>(wanted);
        if (supply != supply_of(c) && !scope.fixed.contains("shards"))
          recut(c, shards_for(c, supply, draw), cut_of(c), scope, draw);
      });
  space.add({.name = "cut",
             .meaning = "the lengths of the shards",
             .levels = {{"equal"},
                        level("unequal", {"even"}, "all workers get as many shards, of one length"),
                        level("empty", {"nonempty", "enough", "even"}, "no shard is ever empty")},
             .usual = takes && !scope.fixed.contains("shards") ? 1 : 0,
             .odds = 1},
            cut_of, [&scope](Case& c, int64_t cut, Draw& draw) {
              recut(c, c.shards(), static_cast<Cut>(cut), scope, draw);
            });
}

void fit_shards(Case& c, const Scope& scope) {
  const auto& terms = scope.as<Terms>();
  if (!terms.takes_shards) return;
  const int64_t sum = std::reduce(c.shard_sizes.begin(), c.shard_sizes.end());
  const Cut cut = terms.shards == Terms::kEven ? Cut::kEqual : cut_of(c);
  int64_t shards = cut == Cut::kEmpty ? c.shards() : std::min(c.shards(), c.size);
  if (terms.shards >= Terms::kEnough) shards = std::max(shards, c.readers());
  if (terms.shards == Terms::kEven) shards -= shards % c.readers();
  shards = scope.pinned("shards", shards);
  if (sum == c.size && shards == c.shards() && cut == cut_of(c)) return;
  Draw plainest;
  if (terms.shards == Terms::kEven || (cut != Cut::kEmpty && shards > c.size)) {
    recut(c, shards, Cut::kEqual, scope, plainest);
  } else {
    c.shard_sizes = cut_up(c.size, std::clamp<int64_t>(shards, 1, kMaxShards), cut, plainest);
  }
}

std::vector<Case> with_smaller_shards(const Case& c) {
  std::vector<Case> all;
  for (int64_t shard = 0; shard < c.shards() && c.shards() <= 16; ++shard) {
    const int64_t length = c.shard_sizes[shard];
    for (const int64_t shorter : {int64_t{-1}, length / 2, length - 1}) {
      Case other = c;
      other.shard_sizes[shard] = shorter;
      std::erase(other.shard_sizes, -1);
      other.size = std::reduce(other.shard_sizes.begin(), other.shard_sizes.end());
      if (other.size > 0 && other.shard_sizes != c.shard_sizes) all.push_back(std::move(other));
    }
  }
  return all;
}

}  // namespace rankcheck::properties::loader
