#include <rankcheck/impl/distributed_sampler.h>

#include <fmt/format.h>
#include <rankcheck/impl/internal/permutation.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <limits>
#include <numeric>
#include <stdexcept>

namespace rankcheck::impl {
namespace {

constexpr int64_t kBlock = 512;

bool needs_table(const DistributedSamplerOptions& options) {
  return options.shuffle && options.order != Order::kIndexed;
}

// The machine's memory, or a container's share of it. The kernel grants larger requests, and then
// kills the process that uses them.
int64_t memory_limit() {
  int64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* file :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t share = 0; std::ifstream(file) >> share) limit = std::min(limit, share);
  }
  return limit;
}

[[noreturn]] void refuse_table(int64_t samples) {
  throw std::length_error(fmt::format(
      "this order can't shuffle {} samples: it needs a table of {:.1f} GB, in memory and with "
      "fewer than 2^32 entries. The order \"indexed\" needs no table",
      samples, 4e-9 * samples));
}

SamplerState identity(int64_t samples, const DistributedSamplerOptions& options) {
  return {{"size", samples},
          {"order", options.shuffle ? static_cast<int64_t>(options.order) : 0},
          {"seed", options.shuffle ? static_cast<int64_t>(options.seed.bits) : 0}};
}

internal::Table shuffled_table(int64_t samples, Order order, __int128_t seed) {
  internal::Table table(samples);
  std::iota(table.entries().begin(), table.entries().end(), uint32_t{0});
  if (order == Order::kPython) {
    auto random = internal::Twister::like_python(seed);
    internal::python_shuffle(table.entries(), random);
  } else {
    auto random = internal::Twister::like_torch(seed);
    internal::torch_shuffle(table.entries(), random);
  }
  return table;
}

}  // namespace

DistributedSampler::DistributedSampler(int64_t samples, const DistributedSamplerOptions& options)
    : Sampler(identity(samples, options), samples, options.world),
      samples_(samples),
      options_(options) {
  internal::check_rank(options.rank, options.world);
  if (samples < 0 || samples > internal::Permutation::kMaxSize) {
    throw std::invalid_argument(fmt::format("the size is {}, and must be from 0 to 2^62", samples));
  }
  if (!needs_table(options)) return;
  static const int64_t memory = memory_limit();
  if (samples > std::numeric_limits<uint32_t>::max() || 4 * (samples + pass_size()) > memory) {
    refuse_table(samples);
  }
}

int64_t DistributedSampler::length_from(int64_t start) const {
  const int64_t whole = (samples_ - start) / options_.world;
  const int64_t remainder = (samples_ - start) % options_.world;
  if (options_.drop_last) return whole;
  return whole + (remainder > (options_.pad ? 0 : options_.rank));
}

Sampler::Iterator<DistributedSampler::Pass> DistributedSampler::begin() {
  return {Pass(*this, start_pass()), *this};
}

DistributedSampler::Pass::Pass(const DistributedSampler& sampler, int64_t start)
    : samples_(sampler.samples_),
      options_(sampler.options_),
      key_(options_.seed.bits + sampler.epoch()),
      length_(sampler.length_from(start)),
      position_(start + options_.rank) {
  if (!needs_table(options_) || length_ == 0) return;
  const __int128_t seed =
      __int128_t{options_.seed.bits} - (__int128_t{options_.seed.negative} << 64);
  try {
    // Only this rank's share of the table is kept through the epoch.
    const internal::Table table = shuffled_table(samples_, options_.order, seed + sampler.epoch());
    shard_ = internal::Table(length_);
    deal(shard_.entries(), [&](int64_t position) { return table.entries()[position]; });
  } catch (const std::bad_alloc&) {
    refuse_table(samples_);
  }
}

template <typename Slot, typename Entry>
void DistributedSampler::Pass::deal(std::span<Slot> slots, Entry entry) {
  const int64_t samples = samples_;
  const int64_t world = options_.world;
  int64_t position = position_;
  for (Slot& slot : slots) {
    if (position >= samples) [[unlikely]]
      position %= samples;
    slot = entry(position);
    position += world;
  }
  position_ = position;
}

bool DistributedSampler::Pass::refill() {
  block_.resize(std::min(kBlock, length_ - done_));
  if (needs_table(options_)) {
    std::ranges::copy(shard_.entries().subspan(done_, block_.size()), block_.begin());
  } else {
    deal(std::span(block_), std::identity());
    if (options_.shuffle) internal::Permutation(samples_, key_).apply(block_);
  }
  done_ += std::ssize(block_);
  used_ = 0;
  return !block_.empty();
}

}  // namespace rankcheck::impl
