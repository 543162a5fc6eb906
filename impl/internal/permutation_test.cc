#include <rankcheck/impl/internal/permutation.h>

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <vector>

namespace rankcheck::impl::internal {
namespace {

using Indices = std::vector<int64_t>;

Indices first(int64_t count, int64_t size, uint64_t seed) {
  Indices cells(count);
  std::iota(cells.begin(), cells.end(), 0);
  Permutation(size, seed).apply(cells);
  return cells;
}

// Expects Pearson's chi-squared for equally likely bins within five deviations of its mean: counts
// that are too even betray a pattern as well.
void expect_uniform(const Indices& counts) {
  const double due = std::reduce(counts.begin(), counts.end()) / static_cast<double>(counts.size());
  double chi_squared = 0;
  for (const int64_t count : counts) chi_squared += (count - due) * (count - due) / due;
  const double freedom = counts.size() - 1.0;
  EXPECT_NEAR(chi_squared, freedom, 5 * std::sqrt(2 * freedom));
}

TEST(Permutation, GivesEachIndexOnce) {
  Indices sizes(1100);
  std::iota(sizes.begin(), sizes.end(), 0);
  for (int bits = 11; bits <= 20; ++bits) {
    for (const int off : {-1, 0, 1}) sizes.push_back((1 << bits) + off);
  }
  for (const int64_t size : sizes) {
    std::vector<bool> seen(size);
    for (const int64_t index : first(size, size, size)) seen.at(index) = true;
    ASSERT_EQ(std::ranges::count(seen, true), size);
  }
}

TEST(Permutation, EveryOrderOfFiveIsAsLikely) {
  std::map<Indices, int64_t> seen;
  for (int seed = 0; seed < 12'000; ++seed) ++seen[first(5, 5, seed)];
  Indices counts;
  for (const auto& [order, count] : seen) counts.push_back(count);
  EXPECT_EQ(counts.size(), 120);
  expect_uniform(counts);
}

// A network that combines its halves by xor makes only even permutations of a full grid.
TEST(Permutation, OddAndEvenOrdersAreAsLikely) {
  Indices counts(2);
  for (int seed = 0; seed < 2000; ++seed) {
    Indices order = first(256, 256, seed);
    int swaps = 0;
    for (int64_t i = 0; i < 256; ++i) {
      for (; order[i] != i; ++swaps) std::swap(order[i], order[order[i]]);
    }
    ++counts[swaps % 2];
  }
  expect_uniform(counts);
}

// The first two positions share a row of the grid, which is the hardest case for the network.
TEST(Permutation, EveryPairOfNeighboursIsAsLikely) {
  constexpr int64_t kSize = 256;
  Indices counts(kSize * (kSize - 1));
  for (int seed = 0; seed < 1'000'000; ++seed) {
    const Indices pair = first(2, kSize, seed);
    ++counts[pair[0] * (kSize - 1) + pair[1] - (pair[1] > pair[0])];
  }
  expect_uniform(counts);
}

TEST(Permutation, AnIndexSaysNothingOfTheNextOrOfTheNextEpochs) {
  constexpr int64_t kCount = 200'000;
  constexpr int64_t kBins = 32;
  for (const int64_t size : {int64_t{100'000'007}, int64_t{1'000'000'000'000},
                             Permutation::kMaxSize - 1, Permutation::kMaxSize}) {
    SCOPED_TRACE(size);
    const Indices now = first(kCount, size, 0);
    const Indices later = first(kCount, size, 1);
    const auto high = [&](int64_t index) { return index / (size / kBins + 1); };
    std::vector<Indices> tables(4, Indices(kBins * kBins));
    for (int64_t i = 0; i < kCount; i += 2) {
      ASSERT_TRUE(0 <= now[i] && now[i] < size);
      ++tables[0][high(now[i]) * kBins + high(now[i + 1])];
      ++tables[1][now[i] % kBins * kBins + now[i + 1] % kBins];
      ++tables[2][high(now[i]) * kBins + high(later[i])];
      ++tables[3][i / 2 % kBins * kBins + now[i] % kBins];
    }
    for (const Indices& counts : tables) expect_uniform(counts);
  }
}

}  // namespace
}  // namespace rankcheck::impl::internal
