#include <rankcheck/harness/model/draw.h>
#include <rapidcheck/Random.h>
#include <rapidcheck/shrink/Shrink.h>

#include <algorithm>
#include <bit>

namespace rankcheck::harness {

Draw::Draw(uint64_t seed) : random_(std::make_unique<rc::Random>(seed)) {}

Draw::Draw() = default;

Draw::~Draw() = default;

int64_t Draw::uniform(int64_t low, int64_t high) {
  if (high <= low || !random_) return low;
  // As rc::gen::inRange draws, without the tree of shrinks that it would build.
  const uint64_t count = static_cast<uint64_t>(high) - static_cast<uint64_t>(low) + 1;
  return static_cast<int64_t>(low + (random_->split().next() % count));
}

int64_t Draw::edgy(int64_t low, int64_t high, int64_t world) {
  if (one_in(2)) return uniform(low, high);
  const int64_t width = std::bit_width(static_cast<uint64_t>(std::max<int64_t>(high, 1)));
  const int64_t power = int64_t{1} << uniform(0, width - 1);
  const int64_t edge = pick<int64_t>({low, high, 1, world, power, power}) + uniform(-1, 1);
  return edge < low || edge > high ? uniform(low, high) : edge;
}

int64_t Draw::world(int64_t max_world) {
  if (max_world == 1 || one_in(20)) return 1;
  if (!one_in(3)) return uniform(2, std::min<int64_t>(max_world, 4));
  if (max_world <= 8 || !one_in(4)) return uniform(2, std::min<int64_t>(max_world, 8));
  // Each size needs processes of its own, so only a few large ones are used.
  return std::min(max_world, pick<int64_t>({9, 16, 17, max_world - 1, max_world, max_world}));
}

std::vector<int64_t> towards(int64_t value, int64_t target) {
  std::vector<int64_t> candidates;
  auto sequence = rc::shrink::towards(value, target);
  while (const auto next = sequence.next()) candidates.push_back(*next);
  return candidates;
}

}  // namespace rankcheck::harness
