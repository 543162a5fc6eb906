// Internal. The indexed order. Saved states depend on it, so it must never change.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace rankcheck::impl::internal {

// A keyed permutation of 0 … size-1 that needs no table: a Feistel network on the cells of a grid.
// The grid is barely larger than `size`, so a cell seldom has to go through a second time.
class Permutation {
 public:
  static constexpr int64_t kMaxSize = int64_t{1} << 62;

  struct Network {
    uint32_t column_bits;
    uint32_t rows;
    std::array<uint32_t, 8> keys;
  };

  Permutation(uint64_t size, uint64_t seed);

  // Replaces each position, which is below the size, with the index at that position.
  void apply(std::span<int64_t> positions) const;

 private:
  uint64_t size_;
  Network network_{};
};

}  // namespace rankcheck::impl::internal
