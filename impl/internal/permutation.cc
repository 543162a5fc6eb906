#include <rankcheck/impl/internal/permutation.h>

#include <rankcheck/impl/internal/vectorize.h>

#include <algorithm>
#include <bit>

namespace rankcheck::impl::internal {
namespace {

// A network on fewer than 16 rows and columns would need more rounds to mix.
constexpr int kLeastBits = 4;
constexpr size_t kLanes = 128;

uint32_t mix(uint32_t value, uint32_t key) {
  const uint32_t x = (value ^ key) * 0x21f0aaad;
  return (x ^ x >> 15) * 0x735a2d97;
}

// Sends kCount cells through the network side by side.
template <size_t kCount>
[[gnu::always_inline]] inline void encrypt(const Permutation::Network& network, int64_t* cells) {
  const uint32_t bits = network.column_bits;
  const uint32_t mask = (uint32_t{1} << bits) - 1;
  const uint32_t height = network.rows;
  std::array<uint32_t, kCount> rows, columns;
  for (size_t i = 0; i < kCount; ++i) {
    rows[i] = static_cast<uint64_t>(cells[i]) >> bits;
    columns[i] = cells[i] & mask;
  }
  for (size_t key = 0; key < network.keys.size(); key += 2) {
    for (size_t i = 0; i < kCount; ++i) {
      columns[i] = (columns[i] + (mix(rows[i], network.keys[key]) >> (32 - bits))) & mask;
    }
    for (size_t i = 0; i < kCount; ++i) {
      const uint32_t turn = uint64_t{mix(columns[i], network.keys[key + 1])} * height >> 32;
      const uint32_t row = rows[i] + turn;
      rows[i] = row >= height ? row - height : row;
    }
  }
  for (size_t i = 0; i < kCount; ++i) cells[i] = uint64_t{rows[i]} << bits | columns[i];
}

RANKCHECK_VECTORIZE void encrypt_lanes(const Permutation::Network& network, int64_t* cells) {
  encrypt<kLanes>(network, cells);
}

}  // namespace

Permutation::Permutation(uint64_t size, uint64_t seed) : size_(size) {
  const int bits = std::max<int>(kLeastBits, std::bit_width(size) / 2);
  network_.column_bits = bits;
  network_.rows = std::max<uint64_t>(1 << kLeastBits, (size + (uint64_t{1} << bits) - 1) >> bits);
  for (uint32_t& key : network_.keys) {  // SplitMix64
    uint64_t x = seed += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    key = x ^ x >> 31;
  }
}

void Permutation::apply(std::span<int64_t> positions) const {
  size_t done = 0;
  for (; done + kLanes <= positions.size(); done += kLanes) {
    encrypt_lanes(network_, &positions[done]);
  }
  for (; done < positions.size(); ++done) encrypt<1>(network_, &positions[done]);
  for (int64_t& cell : positions) {
    while (static_cast<uint64_t>(cell) >= size_) encrypt<1>(network_, &cell);
  }
}

}  // namespace rankcheck::impl::internal
