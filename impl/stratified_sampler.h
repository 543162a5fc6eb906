// A sampler of batches that each hold every group, on every rank.
#pragma once

#include <rankcheck/impl/groups.h>
#include <rankcheck/impl/internal/shuffle.h>
#include <rankcheck/impl/sampler.h>

namespace rankcheck::impl {

// How long an epoch is. The numbers are those of a saved state.
enum class Strategy {
  kOversample = 1,   // The fewest batches that draw all of this rank's share of every group.
  kUndersample = 2,  // The most batches that draw nothing twice, and at least one.
};

struct StratifiedBatchSamplerOptions {
  Strategy strategy = Strategy::kOversample;
  int64_t world = 1;
  int64_t rank = 0;
  Seed seed = 0;
  // Count batches as Ignite does. It ignores the slots that are left over when the groups don't
  // divide the batch, so its epoch can be longer than the strategy says.
  bool ignite_length = false;
};

// Splits every group between the ranks, anew in each epoch, and fills each batch evenly from the
// groups. The batches are those of Ignite's StratifiedBatchSampler, bit for bit.
//
// A state can be loaded on any rank of the same world size.
class StratifiedBatchSampler : public Sampler {
  class Pass;

 public:
  // Throws std::invalid_argument for a rank outside the world, a batch smaller than the number of
  // groups, or a group smaller than the world.
  StratifiedBatchSampler(const Groups& groups, int64_t batch_size,
                         const StratifiedBatchSamplerOptions& options = {});

  // How many batches the next pass yields: a whole epoch, unless a state was loaded.
  int64_t pass_size() const { return batches_ - next_start(); }

  Iterator<Pass> begin();

 private:
  class Pass {
   public:
    using Item = std::vector<int64_t>;

    Pass(const StratifiedBatchSampler& sampler, int64_t start);

    bool next(Item& batch);

   private:
    // A group's part of `shards_` and of `queues_`, and how far its queue has been drawn.
    struct Cursor {
      uint32_t begin, at, end;
    };

    void draw(Cursor& group, std::span<uint32_t> slots);
    void draw_batch();

    internal::Twister random_;
    internal::Table shards_;
    internal::Table queues_;
    std::vector<Cursor> groups_;
    std::vector<uint32_t> batch_;
    size_t turn_ = 0;  // the group that gets the next leftover slot
    int64_t left_;
  };

  StratifiedBatchSampler(const Groups& groups, int64_t batch_size,
                         const StratifiedBatchSamplerOptions& options, int64_t batches);

  Groups groups_;
  int64_t batch_size_;
  StratifiedBatchSamplerOptions options_;
  int64_t batches_;
};

}  // namespace rankcheck::impl
