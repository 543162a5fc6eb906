#include <rankcheck/impl/sampler.h>

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

namespace rankcheck::impl {
namespace {

constexpr int64_t kStateVersion = 1;

int64_t field(const SamplerState& state, const std::string& key) {
  const auto found = state.find(key);
  if (found == state.end()) {
    throw std::invalid_argument(
        fmt::format("the state has no '{}': it was not saved by this sort of sampler", key));
  }
  return found->second;
}

}  // namespace

Sampler::Sampler(SamplerState identity, int64_t limit, int64_t stride)
    : identity_(std::move(identity)), limit_(limit), stride_(stride) {}

void Sampler::set_epoch(int64_t epoch) {
  if (epoch == epoch_) {
    // A loader that reads ahead may be done with a pass that its caller has yet to consume, so the
    // start of that pass is kept for state(consumed).
    rewound_ = !resuming_ && reading_.expired();
    return;
  }
  epoch_ = epoch;
  start_ = yielded_ = 0;
  resuming_ = false;
}

int64_t Sampler::start_pass() {
  start_ = next_start();
  resuming_ = rewound_ = false;
  yielded_ = 0;
  return start_;
}

SamplerState Sampler::state(std::optional<int64_t> consumed) const {
  const int64_t items = consumed.value_or(yielded_);
  const int64_t most = (limit_ - start_ + stride_ - 1) / stride_;
  if (items < 0 || items > most) {
    throw std::invalid_argument(
        fmt::format("consumed is {}, but this pass has from 0 to {} items on a rank", items, most));
  }
  SamplerState state = identity_;
  state["version"] = kStateVersion;
  state["epoch"] = epoch_;
  state["position"] = rewound_ && !consumed ? 0 : std::min(limit_, start_ + items * stride_);
  return state;
}

void Sampler::load_state(const SamplerState& state) {
  if (const int64_t version = field(state, "version"); version != kStateVersion) {
    throw std::invalid_argument(fmt::format(
        "the state has version {}, and this rankcheck reads version {}", version, kStateVersion));
  }
  for (const auto& [key, ours] : identity_) {
    if (const int64_t theirs = field(state, key); theirs != ours) {
      throw std::invalid_argument(fmt::format(
          "the state is another sampler's: its '{}' is {}, and here it is {}", key, theirs, ours));
    }
  }
  const int64_t position = field(state, "position");
  if (position < 0 || position > limit_) {
    throw std::invalid_argument(
        fmt::format("the state's position is {}, outside an epoch of {}", position, limit_));
  }
  epoch_ = field(state, "epoch");
  start_ = position;
  yielded_ = 0;
  resuming_ = true;
  rewound_ = false;
}

void internal::check_rank(int64_t rank, int64_t world) {
  if (world < 1 || world > std::numeric_limits<int32_t>::max()) {
    throw std::invalid_argument(
        fmt::format("the world size is {}, and must be from 1 to 2^31 - 1", world));
  }
  if (rank < 0 || rank >= world) {
    throw std::invalid_argument(
        fmt::format("the rank is {}, and must be from 0 to {}", rank, world - 1));
  }
}

}  // namespace rankcheck::impl
