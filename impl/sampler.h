// What the two samplers share: seeds, epochs, resuming, and the link to libtorch's data loader.
#pragma once

#include <concepts>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

namespace rankcheck::impl {

// Any signed or unsigned 64-bit integer, as torch.manual_seed takes.
struct Seed {
  template <std::integral Integer = int>
  constexpr Seed(Integer value = 0) : bits(value), negative(value < 0) {}

  uint64_t bits;
  bool negative;
};

// A point inside an epoch, as named integers to keep with a checkpoint. See docs/library.md.
using SamplerState = std::map<std::string, int64_t>;

// A sampler is an input range. Each begin() starts a pass over the current epoch, and an iterator
// must not outlive its sampler. One sampler is not for use by several threads at once.
class Sampler {
 public:
  // Chooses the order of later passes. The epoch that is already set keeps a loaded state, and the
  // count of a pass that is still being read.
  void set_epoch(int64_t epoch);
  int64_t epoch() const { return epoch_; }

  // The point after the items that the latest pass has yielded. A data loader with workers reads
  // ahead: there, say how many items of the pass were `consumed`.
  SamplerState state(std::optional<int64_t> consumed = std::nullopt) const;

  // Sets the epoch, and makes the next pass yield only what was left of it. Throws
  // std::invalid_argument, changing nothing, if the state is damaged or another sampler's.
  void load_state(const SamplerState& state);

  std::default_sentinel_t end() const { return {}; }

 protected:
  // `identity` is what a state must agree on. A position runs from 0 to `limit`, and each item
  // that this rank yields moves it by `stride`.
  Sampler(SamplerState identity, int64_t limit, int64_t stride);

  // Counts an item as yielded once it is looked at, so state() is right inside a loop's body.
  template <typename Pass>
  class Iterator {
   public:
    using value_type = typename Pass::Item;
    using difference_type = int64_t;

    Iterator(Pass pass, Sampler& sampler) : pass_(std::move(pass)), sampler_(&sampler) {
      sampler.reading_ = reading_;
      ++*this;
    }

    const value_type& operator*() const {
      sampler_->yielded_ = count_;
      return item_;
    }
    Iterator& operator++() {
      more_ = pass_.next(item_);
      if (!more_) reading_.reset();
      ++count_;
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const { return !more_; }

   private:
    Pass pass_;
    Sampler* sampler_;
    value_type item_{};
    int64_t count_ = 0;
    bool more_ = false;
    std::shared_ptr<void> reading_ = std::make_shared<bool>();
  };

  // The position that the next pass starts from.
  int64_t next_start() const { return resuming_ ? start_ : 0; }

  // Starts that pass, and returns its position.
  int64_t start_pass();

 private:
  SamplerState identity_;
  int64_t limit_;
  int64_t stride_;
  int64_t epoch_ = 0;
  int64_t start_ = 0;
  int64_t yielded_ = 0;
  bool resuming_ = false;
  bool rewound_ = false;         // The epoch was set again after its latest pass was over.
  std::weak_ptr<void> reading_;  // Expires when that pass ends, or its iterator is destroyed.
};

// Lends a sampler to torch::data::make_data_loader, so that the caller can still set its epoch and
// save its state. The sampler must outlive the loader. A sampler of batches ignores the loader's
// batch size.
//
// A loader with workers draws `max_jobs` batches ahead of its caller, and does not say so. Inside
// an epoch, save state(consumed) there: a resume from state() would skip those batches.
template <std::derived_from<Sampler> Lent>
class LoaderSampler {
 public:
  using BatchRequestType = std::vector<size_t>;

  explicit LoaderSampler(Lent& sampler) : sampler_(&sampler) {}

  void reset() { at_.reset(); }

  std::optional<BatchRequestType> next(size_t batch_size) {
    if (!at_) at_.emplace(sampler_->begin());
    auto& at = *at_;
    if (at == sampler_->end()) return std::nullopt;
    BatchRequestType batch;
    if constexpr (std::integral<std::ranges::range_value_t<Lent>>) {
      for (; batch.size() < batch_size && at != sampler_->end(); ++at) batch.push_back(*at);
    } else {
      batch.assign((*at).begin(), (*at).end());
      ++at;
    }
    return batch;
  }

 private:
  Lent* sampler_;
  std::optional<std::ranges::iterator_t<Lent>> at_;
};

namespace internal {

// Throws std::invalid_argument unless `rank` is one of `world` ranks.
void check_rank(int64_t rank, int64_t world);

}  // namespace internal
}  // namespace rankcheck::impl
