#include <fmt/format.h>
#include <rankcheck/properties/script/overlap.h>
#include <rankcheck/properties/script/shares.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

// Rows may be equal by chance, so at least one in so many must come twice.
constexpr int64_t kFewestRows = 8;

size_t shortest(const Shares::Epoch& epoch) {
  size_t length = SIZE_MAX;
  for (const auto& [rank, samples] : epoch.samples) length = std::min(length, samples.size());
  return length;
}

// Among the ranks' first samples. Ranks with the very same ones, as for one model, count once.
struct Overlap {
  int64_t shares = 0;
  int64_t samples = 0;
  int64_t repeated = 0;
  bool has_replacement = false;

  Overlap(const Shares::Epoch& epoch, size_t length) {
    std::set<Ints> distinct;
    for (const auto& [rank, all] : epoch.samples)
      distinct.emplace(all.begin(), all.begin() + static_cast<ptrdiff_t>(length));
    std::set<int64_t> drawn;
    for (const Ints& share : distinct) {
      has_replacement |= std::set(share.begin(), share.end()).size() < share.size();
      drawn.insert(share.begin(), share.end());
    }
    shares = std::ssize(distinct);
    samples = shares * static_cast<int64_t>(length);
    repeated = samples - std::ssize(drawn);
  }

  // Padding repeats fewer samples than there are shares.
  bool is_beyond_padding() const { return repeated >= shares; }
  bool is_suspect(const Shares::Epoch& epoch) const {
    return !has_replacement && is_beyond_padding() &&
           (!epoch.passes.empty() || repeated * kFewestRows >= samples);
  }
};

Outcome overlapping(const Trial& trial, const std::string& words) {
  return Outcome::broken(
      words +
          "\nTheir shares overlap, and other samples are left out. Usually mended by shuffling "
          "with the same seed and the same epoch on every rank.\n" +
          trial.scope.contract.hint("that is meant", "data", "any"),
      "overlap");
}

// Torch's own DistributedSampler says what it shuffles by.
std::optional<std::string> different_seeds(const Shares::Epoch& epoch, int64_t world) {
  const PassBegun* first = nullptr;
  for (const auto& [rank, pass] : epoch.passes) {
    // Any other division may be one among several, as in an ensemble.
    if (pass.start.seed.empty() || pass.start.share != Ints{rank, world}) continue;
    if (first == nullptr) first = &pass.start;
    if (first->seed == pass.start.seed) continue;
    return fmt::format(
        "ranks {} and {} shuffle with different seeds, {} and {}, in one epoch of the loader at {}",
        first->share[0], rank, first->seed, pass.start.seed, epoch.where);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Inquiry> inquire_overlap(const Trial& trial) {
  const History& history = training_in(trial);
  const auto& epochs = history.get<Shares>().epochs;
  Probe probe{.purpose = "one seed for all", .steps = 0, .on_all = {"one_seed"}};
  for (const auto& [key, epoch] : epochs) {
    if (const auto words = different_seeds(epoch, history.c.world))
      return {{overlapping(trial, *words)}};
    if (probe.steps == 0 && Overlap(epoch, shortest(epoch)).is_suspect(epoch))
      probe.steps = epoch.steps + 1;
  }
  if (probe.steps == 0) return std::nullopt;
  const Run* run = run_of(trial, probe);
  if (run == nullptr) return {{Outcome::skipped(), probe}};
  for (const auto& [key, probed] : History::of(*run).get<Shares>().epochs) {
    const auto plain = epochs.find(key);
    if (plain == epochs.end() || plain->second.samples.size() != probed.samples.size()) continue;
    const Shares::Epoch& epoch = plain->second;
    const size_t length = std::min(shortest(epoch), shortest(probed));
    const Overlap as_it_is(epoch, length);
    const Overlap seeded(probed, length);
    if (!as_it_is.is_suspect(epoch) || seeded.shares != as_it_is.shares ||
        seeded.is_beyond_padding())
      continue;
    return {{overlapping(
        trial,
        fmt::format("the ranks cut up different orders of the data, {}\n{} of their first {} "
                    "samples are another rank's too. With one seed on all ranks, {}.",
                    epoch.where.empty() ? "for the steps at " + Courses::in(history)[0].where
                                        : "in one epoch of the loader at " + epoch.where,
                    as_it_is.repeated, as_it_is.samples,
                    seeded.repeated == 0 ? "none is" : "only the padding is"))}};
  }
  return std::nullopt;
}

}  // namespace rankcheck::properties::script
