#include <rankcheck/reference/shuffles.h>
#include <rankcheck/reference/torch_generator.h>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>
#include <stdexcept>

namespace rankcheck::reference {
namespace {

// MT19937's seeding "by array", which the standard library lacks.
struct ArraySeed {
  using result_type = uint32_t;
  std::vector<uint32_t> key;

  template <typename Word>
  void generate(Word* state, Word* end) const {
    const uint32_t words = end - state;
    state[0] = 19650218;
    const auto previous = [&](uint32_t i) -> uint32_t { return state[i - 1] ^ state[i - 1] >> 30; };
    for (uint32_t i = 1; i < words; ++i) state[i] = 1812433253 * previous(i) + i;

    uint32_t i = 1;
    const auto put = [&](uint32_t word) {
      state[i++] = word;
      if (i == words) {
        state[0] = word;
        i = 1;
      }
    };
    for (uint32_t step = 0; step < words; ++step) {
      const uint32_t j = step % key.size();
      put((state[i] ^ previous(i) * 1664525) + key[j] + j);
    }
    for (uint32_t step = 1; step < words; ++step) put((state[i] ^ previous(i) * 1566083941) - i);
    state[0] = 0x80000000;
  }
};

std::vector<int64_t> python_order(int64_t size, __int128_t seed) {
  ArraySeed words;
  __uint128_t rest = seed < 0 ? -seed : seed;
  do {
    words.key.push_back(static_cast<uint32_t>(rest));
    rest >>= 32;
  } while (rest != 0);
  std::mt19937 random(words);

  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = size - 1; i > 0; --i) {
    int64_t j = 0;
    do {
      j = random() >> (32 - std::bit_width<uint64_t>(i + 1));
    } while (j > i);
    std::swap(order[i], order[j]);
  }
  return order;
}

std::vector<int64_t> torch_order(int64_t size, uint64_t seed) {
  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  return TorchGenerator(seed).permuted(std::move(order));
}

uint64_t splitmix64(uint64_t& state) {
  uint64_t x = state += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// A pseudorandom number below `bound`.
uint64_t round_function(uint32_t value, uint32_t key, uint64_t bound) {
  uint32_t x = (value ^ key) * 0x21f0aaad;
  x = (x ^ x >> 15) * 0x735a2d97;
  return x * bound >> 32;
}

// A position is a cell of a grid that is nearly square and has at least `size` cells. Each round
// rotates every row, then every column. A cell beyond `size` is sent through again.
std::vector<int64_t> indexed_order(uint64_t size, uint64_t seed) {
  const uint64_t columns = std::max<uint64_t>(16, uint64_t{1} << std::bit_width(size) / 2);
  const uint64_t rows = std::max<uint64_t>(16, (size + columns - 1) / columns);
  std::vector<int64_t> order;
  for (uint64_t position = 0; position < size; ++position) {
    uint64_t row = position / columns;
    uint64_t column = position % columns;
    do {
      uint64_t keys = seed;
      for (int round = 0; round < 4; ++round) {
        column = (column + round_function(row, splitmix64(keys), columns)) % columns;
        row = (row + round_function(column, splitmix64(keys), rows)) % rows;
      }
    } while (row * columns + column >= size);
    order.push_back(row * columns + column);
  }
  return order;
}

}  // namespace

std::vector<int64_t> shuffled(std::string_view order, int64_t size, int64_t seed, int64_t epoch) {
  const __int128_t sum = __int128_t{seed} + epoch;
  if (order == "python") return python_order(size, sum);
  if (order == "torch") return torch_order(size, sum);
  if (order == "indexed") return indexed_order(size, sum);
  throw std::invalid_argument(
      fmt::format("order is '{}', and must be python, torch or indexed", order));
}

}  // namespace rankcheck::reference
