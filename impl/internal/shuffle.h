// Internal. CPython's and torch's shuffles, bit for bit, on tables of 32-bit entries.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

namespace rankcheck::impl::internal {

// MT19937. Unlike std::mt19937 it makes a block of outputs at a time, in loops that vectorize.
class Twister {
 public:
  static Twister like_torch(uint64_t seed);
  static Twister like_python(__int128_t seed);

  uint32_t operator()() {
    if (used_ == kWords) refill();
    return outputs_[used_++];
  }

 private:
  static constexpr size_t kWords = 624;

  explicit Twister(uint32_t seed);
  void refill();

  std::array<uint32_t, 2 * kWords> state_{};  // the second half is room for the next block
  std::array<uint32_t, kWords> outputs_{};
  size_t used_ = kWords;
};

// As random.Random.shuffle(values).
void python_shuffle(std::span<uint32_t> values, Twister& random);

// As values[torch.randperm(len(values))].
void torch_shuffle(std::span<uint32_t> values, Twister& random);

// Entries that start with no value. A large table asks for huge pages: a shuffle visits its
// pages at random.
class Table {
 public:
  explicit Table(size_t size = 0);

  std::span<uint32_t> entries() { return {entries_.get(), size_}; }
  std::span<const uint32_t> entries() const { return {entries_.get(), size_}; }

 private:
  std::unique_ptr<uint32_t[]> entries_;
  size_t size_;
};

}  // namespace rankcheck::impl::internal
