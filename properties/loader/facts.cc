#include <fmt/format.h>
#include <rankcheck/properties/loader/facts.h>

namespace rankcheck::properties::loader {
namespace {

constexpr int kMaxShardsExplained = 4;

// Who read any of the samples from `first` up to `end`; empty if nobody did.
std::string reader_of(const sampler::Epoch& epoch, int64_t first, int64_t end) {
  for (size_t rank = 0; rank < epoch.ranks.size(); ++rank) {
    const Ints& indices = epoch.ranks[rank].indices;
    const auto found =
        std::ranges::find_if(indices, [&](int64_t each) { return each >= first && each < end; });
    if (found != indices.end()) return epoch.reader(rank, found - indices.begin());
  }
  return "";
}

std::string explain_by_shard(const Ints& sizes, const sampler::Epoch& epoch, const Ints& lost) {
  std::string lines;
  int64_t end = 0;
  for (int shard = 0, said = 0; shard < std::ssize(sizes) && said < kMaxShardsExplained; ++shard) {
    const int64_t first = std::exchange(end, end + sizes[shard]);
    const std::span own(std::ranges::lower_bound(lost, first), std::ranges::lower_bound(lost, end));
    if (own.empty()) continue;
    const std::string reader = reader_of(epoch, first, end);
    lines += reader.empty() ? fmt::format("\n  nothing comes from shard {}, which holds {}", shard,
                                          sampler::brief(own))
                            : fmt::format("\n  {} reads shard {}, and {} of it never come", reader,
                                          shard, sampler::brief(own));
    ++said;
  }
  return lines;
}

}  // namespace

Facts::Facts(const harness::Trial& trial)
    : sampler::Facts(trial, trial.c.as<Case>(), trial.scope.as<Terms>()),
      loader(trial.c.as<Case>()),
      own_terms(trial.scope.as<Terms>()),
      workers(epochs.result(0, 0).value("num_workers", 0)) {
  // drop_last cuts each worker's last batch, after a sampler may have padded.
  may_repeat = terms.remainder == Terms::kPad ? step_of(0) - 1 : 0;
  may_lose = remainder == Terms::kDrop ? step_of(0) - 1 : 0;
  explain_loss = std::bind_front(explain_by_shard, std::cref(loader.shard_sizes));
}

int64_t Facts::step_of(size_t job) const {
  return std::ssize(epochs.observation[job].ranks) * batch_size *
         std::max(1, epochs.result(job, 0).value("num_workers", 0));
}

}  // namespace rankcheck::properties::loader
