#include <rankcheck/impl/internal/shuffle.h>

#include <rankcheck/impl/internal/vectorize.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <limits>

namespace rankcheck::impl::internal {
namespace {

// A swap's target doesn't depend on the table. So it is drawn, and fetched from memory, this many
// swaps before it is needed.
constexpr size_t kAhead = 64;

// torch.randperm changes its method at this size.
constexpr size_t kInsideOutFrom = std::numeric_limits<uint32_t>::max() / 20;

// Swaps entry `first + i * kStep` with entry target(i), for each i below `swaps` in turn.
template <int kStep, typename Target>
void swap_all(uint32_t* values, size_t first, size_t swaps, Target target) {
  std::array<uint32_t, kAhead> ring;
  const auto draw = [&](size_t i) { __builtin_prefetch(values + (ring[i % kAhead] = target(i))); };
  for (size_t i = 0; i < std::min(swaps, kAhead); ++i) draw(i);
  for (size_t i = 0; i < swaps; ++i) {
    std::swap(values[first + i * kStep], values[ring[i % kAhead]]);
    if (i + kAhead < swaps) draw(i + kAhead);
  }
}

template <size_t kWords>
RANKCHECK_VECTORIZE void twist(std::array<uint32_t, 2 * kWords>& state, uint32_t* __restrict out) {
  for (size_t i = 0; i < kWords; ++i) {
    const uint32_t joined = (state[i] & 0x80000000) | (state[i + 1] & 0x7fffffff);
    state[i + kWords] = state[i + 397] ^ joined >> 1 ^ (-(joined & 1) & 0x9908b0df);
  }
  for (size_t i = 0; i < kWords; ++i) {
    uint32_t x = state[i] = state[i + kWords];
    x ^= x >> 11;
    x ^= x << 7 & 0x9d2c5680;
    x ^= x << 15 & 0xefc60000;
    out[i] = x ^ x >> 18;
  }
}

}  // namespace

Twister::Twister(uint32_t seed) {
  state_[0] = seed;
  for (uint32_t i = 1; i < kWords; ++i) {
    state_[i] = 1812433253 * (state_[i - 1] ^ state_[i - 1] >> 30) + i;
  }
}

Twister Twister::like_torch(uint64_t seed) { return Twister(static_cast<uint32_t>(seed)); }

Twister Twister::like_python(__int128_t seed) {
  const __uint128_t magnitude = seed < 0 ? -seed : seed;
  uint32_t key_words = 1;
  while (key_words < 4 && magnitude >> 32 * key_words != 0) ++key_words;

  Twister twister(19650218);
  auto& state = twister.state_;
  uint32_t last = state[0];
  for (uint32_t step = 0; step < 2 * kWords - 1; ++step) {
    const uint32_t i = 1 + step % (kWords - 1);
    const uint32_t j = step % key_words;
    last ^= last >> 30;
    last = state[i] =
        step < kWords ? (state[i] ^ last * 1664525) + j + static_cast<uint32_t>(magnitude >> 32 * j)
                      : (state[i] ^ last * 1566083941) - i;
  }
  state[0] = 0x80000000;
  return twister;
}

void Twister::refill() {
  twist<kWords>(state_, outputs_.data());
  used_ = 0;
}

void python_shuffle(std::span<uint32_t> values, Twister& random) {
  std::array<uint32_t, 2048> targets;
  // `left` entries have no place yet. The last of them swaps with a draw below `left`.
  for (size_t left = values.size(); left > 1;) {
    // A block ends where the number of bits in a draw changes.
    const int shift = 32 - std::bit_width(left);
    const size_t count = std::min(targets.size(), left - std::bit_floor(left) + 1);
    // A rejected draw is overwritten by the next: no branch could be predicted here.
    for (size_t drawn = 0; drawn < count;) {
      const uint32_t draw = random() >> shift;
      targets[drawn] = draw;
      drawn += draw + drawn < left;
    }
    swap_all<-1>(values.data(), left - 1, count, [&](size_t i) { return targets[i]; });
    left -= count;
  }
}

void torch_shuffle(std::span<uint32_t> values, Twister& random) {
  const size_t size = values.size();
  if (size >= kInsideOutFrom) {
    swap_all<1>(values.data(), 0, size, [&](size_t i) {
      const uint64_t high = random();
      return (high << 32 | random()) % (i + 1);
    });
  } else if (size > 1) {
    swap_all<1>(values.data(), 0, size - 1,
                [&](size_t i) { return i + random() % static_cast<uint32_t>(size - i); });
  }
}

Table::Table(size_t size)
    : entries_(std::make_unique_for_overwrite<uint32_t[]>(size)), size_(size) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{2} << 20;
  void* aligned = entries_.get();
  size_t bytes = size * sizeof(uint32_t);
  if (std::align(kHugePage, kHugePage, aligned, bytes)) {
    madvise(aligned, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // a refusal only costs time
  }
#endif
}

}  // namespace rankcheck::impl::internal
