// Internal. Random choices for generators, and the only door to RapidCheck.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <vector>

namespace rc {
class Random;
}

namespace rankcheck::harness {

// The same seed gives the same choices. Not thread-safe. All bounds are inclusive.
class Draw {
 public:
  explicit Draw(uint64_t seed);
  // Always makes the lowest choice, as shrinking wants.
  Draw();
  ~Draw();

  int64_t uniform(int64_t low, int64_t high);
  bool one_in(int64_t odds) { return uniform(1, odds) == 1; }

  // Leans to where faults live: the bounds, zero, one, `world` give or take one, and powers of two
  // give or take one.
  int64_t edgy(int64_t low, int64_t high, int64_t world);

  // A world size. Small ones come up most, since they cost least and show nearly everything.
  int64_t world(int64_t max_world);

  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[uniform(0, std::ssize(choices) - 1)];
  }

 private:
  std::unique_ptr<rc::Random> random_;
};

// Candidates to shrink `value` to: `target` first, then ever closer to `value`.
std::vector<int64_t> towards(int64_t value, int64_t target);

}  // namespace rankcheck::harness
