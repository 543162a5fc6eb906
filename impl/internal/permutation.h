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

  Permutation(uint64_t size, uint64_t seed);

  // Replaces each position, which is below the size, with the index at that position.
  void apply(std::span<int64_t> positions) const;

 private:
  // Sends kLanes cells through the network together, which hides the multiplications' latency.
  template <size_t kLanes>
  void encrypt(int64_t* cells) const;

  uint64_t size_;
  int column_bits_;
  uint64_t rows_;
  std::array<uint64_t, 8> keys_{};
};

}  // namespace rankcheck::impl::internal
