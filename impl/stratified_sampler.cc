#include <rankcheck/impl/stratified_sampler.h>

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

namespace rankcheck::impl {
namespace {

void check_possible(const Groups& groups, int64_t batch_size,
                    const StratifiedBatchSamplerOptions& options) {
  internal::check_rank(options.rank, options.world);
  if (batch_size < groups.count()) {
    throw std::invalid_argument(fmt::format(
        "batch_size is {}, too small to hold each of the {} groups", batch_size, groups.count()));
  }
  if (batch_size > std::numeric_limits<int32_t>::max()) {
    throw std::invalid_argument(fmt::format("batch_size is {}, above 2^31 - 1", batch_size));
  }
  for (int64_t group = 0; group < groups.count(); ++group) {
    if (std::ssize(groups[group]) < options.world) {
      throw std::invalid_argument(fmt::format(
          "the group of sample {} has a size of {}, too small to give each of {} ranks a sample",
          groups[group].front(), groups[group].size(), options.world));
    }
  }
}

// Slots go to the groups in turn as far as their totals can tell: in k batches, group g is drawn
// (k * batch_size + count - 1 - g) / count times.
int64_t count_batches(const Groups& groups, int64_t batch_size,
                      const StratifiedBatchSamplerOptions& options) {
  check_possible(groups, batch_size, options);
  const int64_t count = groups.count();
  const int64_t slots = options.ignite_length ? batch_size / count * count : batch_size;
  int64_t to_cover = 0;
  int64_t without_repeats = std::numeric_limits<int64_t>::max();
  for (int64_t group = 0; group < count; ++group) {
    const int64_t shard = std::ssize(groups[group]) / options.world;
    to_cover = std::max(to_cover, ((shard - 1) * count + group) / slots + 1);
    without_repeats = std::min(without_repeats, (shard * count + group) / slots);
  }
  return options.strategy == Strategy::kOversample ? to_cover
                                                   : std::max<int64_t>(1, without_repeats);
}

}  // namespace

StratifiedBatchSampler::StratifiedBatchSampler(const Groups& groups, int64_t batch_size,
                                               const StratifiedBatchSamplerOptions& options)
    : StratifiedBatchSampler(groups, batch_size, options,
                             count_batches(groups, batch_size, options)) {}

StratifiedBatchSampler::StratifiedBatchSampler(const Groups& groups, int64_t batch_size,
                                               const StratifiedBatchSamplerOptions& options,
                                               int64_t batches)
    : Sampler({{"labels", groups.fingerprint()},
               {"batch_size", batch_size},
               {"strategy", static_cast<int64_t>(options.strategy)},
               {"world", options.world},
               {"seed", static_cast<int64_t>(options.seed.bits)}},
              batches, 1),
      groups_(groups),
      batch_size_(batch_size),
      options_(options),
      batches_(batches) {}

Sampler::Iterator<StratifiedBatchSampler::Pass> StratifiedBatchSampler::begin() {
  return {Pass(*this, start_pass()), *this};
}

StratifiedBatchSampler::Pass::Pass(const StratifiedBatchSampler& sampler, int64_t start)
    : random_(internal::Twister::like_torch(sampler.options_.seed.bits + sampler.epoch())),
      batch_(sampler.batch_size_),
      left_(sampler.batches_ - start) {
  const Groups& groups = sampler.groups_;
  const int64_t world = sampler.options_.world;
  size_t largest = 0;
  for (int64_t g = 0; g < groups.count(); ++g) largest = std::max(largest, groups[g].size());
  internal::Table scratch(largest);
  shards_ = internal::Table(groups.samples() / world);
  queues_ = internal::Table(groups.samples() / world);

  uint32_t filled = 0;
  for (int64_t g = 0; g < groups.count(); ++g) {
    const std::span<uint32_t> members = scratch.entries().first(groups[g].size());
    std::ranges::copy(groups[g], members.begin());
    internal::torch_shuffle(members, random_);
    const uint32_t begin = filled;
    for (size_t row = 0; row + world <= members.size(); row += world) {
      shards_.entries()[filled++] = members[row + sampler.options_.rank];
    }
    groups_.push_back({.begin = begin, .at = filled, .end = filled});
  }
  // One generator feeds the whole epoch, so the only way to a later batch is through these.
  for (int64_t skipped = 0; skipped < start; ++skipped) draw_batch();
}

void StratifiedBatchSampler::Pass::draw(Cursor& group, std::span<uint32_t> slots) {
  for (uint32_t& slot : slots) {
    if (group.at == group.end) {
      const auto queue = queues_.entries().subspan(group.begin, group.end - group.begin);
      std::ranges::copy(shards_.entries().subspan(group.begin, queue.size()), queue.begin());
      internal::torch_shuffle(queue, random_);
      group.at = group.begin;
    }
    slot = queues_.entries()[group.at++];
  }
}

void StratifiedBatchSampler::Pass::draw_batch() {
  const size_t count = groups_.size();
  const size_t each = batch_.size() / count;
  const size_t leftover = batch_.size() % count;
  std::span<uint32_t> open = batch_;
  for (size_t g = 0; g < count; ++g) {
    const size_t place_in_line = g < turn_ ? g + count - turn_ : g - turn_;
    const size_t slots = each + (place_in_line < leftover);
    draw(groups_[g], open.first(slots));
    open = open.subspan(slots);
  }
  turn_ = (turn_ + leftover) % count;
  internal::torch_shuffle(batch_, random_);
}

bool StratifiedBatchSampler::Pass::next(Item& batch) {
  if (left_ == 0) return false;
  --left_;
  draw_batch();
  batch.assign(batch_.begin(), batch_.end());
  return true;
}

}  // namespace rankcheck::impl
