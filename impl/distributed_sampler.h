// A sampler that deals a dataset's indices out to the ranks.
#pragma once

#include <rankcheck/impl/internal/shuffle.h>
#include <rankcheck/impl/sampler.h>

namespace rankcheck::impl {

// The numbers are those of a saved state.
enum class Order {
  kPython = 1,   // random.Random's shuffle, as in Lucid's DistributedSampler.
  kTorch = 2,    // torch.randperm, as in torch's DistributedSampler.
  kIndexed = 3,  // Computed for each index: starts and resumes in constant time and memory.
};

struct DistributedSamplerOptions {
  int64_t world = 1;
  int64_t rank = 0;
  bool shuffle = true;
  Seed seed = 0;
  bool drop_last = false;  // Cut the order to a multiple of the world size, instead of padding it.
  bool pad = true;         // With neither, each sample comes once and lengths may differ by one.
  Order order = Order::kPython;
};

// Takes 0 … samples-1, shuffled by seed + epoch; pads it to a multiple of the world size by
// wrapping round; and yields every world-th entry, from the rank's on.
//
// A state can be loaded on any rank of any world size. It counts on all ranks having taken the
// same number of steps.
class DistributedSampler : public Sampler {
  class Pass;

 public:
  // Throws std::invalid_argument for a negative size or a rank outside the world, and
  // std::length_error if the order needs a table that this machine can't hold.
  explicit DistributedSampler(int64_t samples, const DistributedSamplerOptions& options = {});

  // How many indices the next pass yields: this rank's whole epoch, unless a state was loaded.
  int64_t pass_size() const { return length_from(next_start()); }

  Iterator<Pass> begin();

 private:
  class Pass {
   public:
    using Item = int64_t;

    Pass(const DistributedSampler& sampler, int64_t start);

    bool next(int64_t& index) {
      if (used_ == block_.size() && !refill()) return false;
      index = block_[used_++];
      return true;
    }

   private:
    bool refill();

    // Fills each slot with the entry at this rank's next position.
    template <typename Slot, typename Entry>
    void deal(std::span<Slot> slots, Entry entry);

    int64_t samples_;
    DistributedSamplerOptions options_;
    uint64_t key_;
    int64_t length_;
    int64_t position_;  // in the order, of the next index
    int64_t done_ = 0;
    internal::Table shard_;
    std::vector<int64_t> block_;
    size_t used_ = 0;
  };

  int64_t length_from(int64_t start) const;

  int64_t samples_;
  DistributedSamplerOptions options_;
};

}  // namespace rankcheck::impl
