#include <rankcheck/impl/internal/permutation.h>

#include <algorithm>
#include <bit>

namespace rankcheck::impl::internal {
namespace {

constexpr uint64_t kFirstMultiplier = 0xbf58476d1ce4e5b9;
constexpr uint64_t kSecondMultiplier = 0x94d049bb133111eb;

// A network on fewer than 16 rows and columns would need more rounds to mix.
constexpr int kLeastBits = 4;

uint64_t mix(uint64_t value, uint64_t key) {
  const uint64_t x = (value ^ key) * kFirstMultiplier;
  return (x ^ x >> 32) * kSecondMultiplier;
}

}  // namespace

Permutation::Permutation(uint64_t size, uint64_t seed)
    : size_(size),
      column_bits_(std::max<int>(kLeastBits, std::bit_width(size) / 2)),
      rows_(std::max<uint64_t>(1 << kLeastBits,
                               (size + (uint64_t{1} << column_bits_) - 1) >> column_bits_)) {
  for (uint64_t& key : keys_) {  // SplitMix64
    key = seed += 0x9e3779b97f4a7c15;
    key = (key ^ key >> 30) * kFirstMultiplier;
    key = (key ^ key >> 27) * kSecondMultiplier;
    key ^= key >> 31;
  }
}

template <size_t kLanes>
void Permutation::encrypt(int64_t* cells) const {
  const int bits = column_bits_;
  const uint64_t mask = (uint64_t{1} << bits) - 1;
  std::array<uint64_t, kLanes> rows, columns;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    rows[lane] = cells[lane] >> bits;
    columns[lane] = cells[lane] & mask;
  }
  for (size_t key = 0; key < keys_.size(); key += 2) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      columns[lane] = (columns[lane] + (mix(rows[lane], keys_[key]) >> (64 - bits))) & mask;
      const uint64_t row = rows[lane] + ((mix(columns[lane], keys_[key + 1]) >> 32) * rows_ >> 32);
      rows[lane] = std::min(row, row - rows_);
    }
  }
  for (size_t lane = 0; lane < kLanes; ++lane) cells[lane] = rows[lane] << bits | columns[lane];
}

void Permutation::apply(std::span<int64_t> positions) const {
  constexpr size_t kLanes = 16;
  size_t done = 0;
  for (; done + kLanes <= positions.size(); done += kLanes) encrypt<kLanes>(&positions[done]);
  for (; done < positions.size(); ++done) encrypt<1>(&positions[done]);
  for (int64_t& cell : positions) {
    while (static_cast<uint64_t>(cell) >= size_) encrypt<1>(&cell);
  }
}

}  // namespace rankcheck::impl::internal
