#include <fmt/format.h>
#include <rankcheck/properties/script/data_order.h>

#include <cmath>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

// Batches that agree with less than this chance are not drawn anew.
constexpr double kLeastCoincidence = 1e-2;
// In whole epochs, all but the padding is used equally often, and all but a remainder is used.
constexpr double kEvenShare = 0.9;
constexpr double kKnownShare = 0.6;

// A batch, as one backward pass has had it.
struct Batch {
  const RoundFed* fed;
  int64_t round;
  int64_t position;  // in its pass over a loader
};
using Batches = std::vector<Batch>;

Batches batches_in(const std::vector<const Round*>& rounds) {
  Batches all;
  for (int64_t round = 0; round < std::ssize(rounds); ++round) {
    for (const RoundFed& fed : rounds[round]->passes) {
      const bool goes_on = !all.empty() && all.back().fed->loader_pass == fed.loader_pass;
      all.push_back({&fed, round, goes_on ? all.back().position + 1 : 0});
    }
  }
  return all;
}

// A step may have a further pass with no batch of its own, as from a loss that is taken in chunks.
Batches known_batches_in(const std::vector<const Round*>& rounds) {
  Batches all = batches_in(rounds);
  std::erase_if(all, [](const Batch& each) { return !each.fed->inputs && !each.fed->indices; });
  return all;
}

// Augmentation changes the inputs, and a data set that is cut to skip batches changes the indices.
bool are_same(const Batch& a, const Batch& b) {
  return (a.fed->inputs && a.fed->inputs == b.fed->inputs) ||
         (a.fed->indices && a.fed->indices == b.fed->indices);
}

class Replays {
 public:
  Replays(const Batches& unbroken, const Batches& resumed)
      : unbroken_(unbroken), resumed_(resumed) {
    std::set<Digest> distinct;
    for (const Batch& each : unbroken)
      distinct.insert(each.fed->indices ? each.fed->indices : each.fed->inputs);
    choices_ = std::max(2.0, static_cast<double>(distinct.size()));
  }

  int64_t length(int64_t ours, int64_t theirs) const {
    return std::mismatch(resumed_.begin() + ours, resumed_.end(), unbroken_.begin() + theirs,
                         unbroken_.end(), are_same)
               .first -
           resumed_.begin() - ours;
  }

  // Where the unbroken run had the batches that the restart has from `ours` on, in place of `due`.
  std::optional<int64_t> source(int64_t ours, int64_t due) const {
    std::optional<int64_t> best;
    std::tuple<bool, int64_t, int64_t> best_score;
    for (int64_t theirs = 0; theirs < std::ssize(unbroken_); ++theirs) {
      const int64_t run = length(ours, theirs);
      if (run <= length(ours, due) || !is_no_chance(ours, theirs, run)) continue;
      const std::tuple score(theirs < due, run, -std::abs(theirs - due));
      if (!best || score > best_score) std::tie(best, best_score) = std::tie(theirs, score);
    }
    return best;
  }

 private:
  bool is_no_chance(int64_t ours, int64_t theirs, int64_t run) const {
    const Batch& first = unbroken_[theirs];
    const bool are_starts = first.fed->loader_pass && first.position == 0 &&
                            resumed_[ours].position == 0 && first.fed->samples.size() > 1;
    const double tries = theirs == ours ? 1 : static_cast<double>(unbroken_.size());
    return are_starts || tries * std::pow(choices_, -run) < kLeastCoincidence;
  }

  const Batches& unbroken_;
  const Batches& resumed_;
  double choices_;
};

// Without a loader, only the samples can tell that these rounds are whole epochs.
bool are_whole_epochs(const Timeline& all, int64_t first, int64_t end) {
  std::map<int64_t, int64_t> uses;
  Ints next;
  for (const std::vector<const Round*>& rounds : all.ranks) {
    for (int64_t round = first; round <= end && round < std::ssize(rounds); ++round) {
      for (const RoundFed& fed : rounds[round]->passes) {
        for (const int64_t sample : fed.samples)
          round < end ? void(++uses[sample]) : next.push_back(sample);
      }
    }
  }
  std::map<int64_t, double> shares;
  for (const auto& [sample, count] : uses) shares[count] += 1.0 / static_cast<double>(uses.size());
  const auto known = std::ranges::count_if(next, [&](int64_t each) { return uses.contains(each); });
  return std::ranges::any_of(shares, [](const auto& each) { return each.second >= kEvenShare; }) &&
         static_cast<double>(known) > kKnownShare * static_cast<double>(next.size());
}

Lapse lapse_of(const DataOrder& order, const Batch& got, const Batch& due, bool is_longer) {
  const std::string detail =
      fmt::format("From its step {} it has the batches that the unbroken run had from step {}.",
                  due.round + 1, got.round + 1);
  constexpr const char* kMendEpoch =
      "Save the number of the next epoch, count on from it, and give that to set_epoch or to the "
      "seed of the order.";
  constexpr const char* kMendPlace =
      "Save how far the data has come, and skip that many batches; or save the state of the "
      "generator that draws them; or seed that by the step.";
  if (order.is_by_epochs) {
    return {Lapse::kData, false,
            order.behind < 0 ? "an epoch is skipped"
            : is_longer      ? "an epoch is repeated"
                             : "an earlier epoch's order comes again",
            detail, kMendEpoch};
  }
  if (order.behind < 0)
    return {Lapse::kData, false, "some batches are skipped", detail, kMendPlace};
  if (order.behind <= 1)
    return {Lapse::kData, false, "the last step's batch is used again", detail, kMendPlace};
  return {Lapse::kData, true, "the data starts again",
          detail + " So some samples are used more often than others.", kMendPlace};
}

}  // namespace

DataOrder data_order_in(const Sequel& sequel, const Timeline& all, std::optional<int64_t> excess) {
  const Batches unbroken = known_batches_in(sequel.unbroken);
  const Batches resumed = known_batches_in(sequel.resumed);
  const int64_t start = std::ranges::find(unbroken, sequel.from, &Batch::round) - unbroken.begin();
  if (resumed.empty()) return {};
  const Replays replays(unbroken, resumed);
  const int64_t same = replays.length(0, start);
  const int64_t overlap = std::min(std::ssize(resumed), std::ssize(unbroken) - start);
  const bool is_as_at_first = replays.length(0, 0) >= same && replays.length(0, 0) > 0;
  DataOrder order{
      .is_seen = true, .is_same = same == overlap, .goes_on = same > 0 && !is_as_at_first};
  // The first batch may have been drawn before the load, or after an evaluation that drew too.
  for (int64_t ours = same; ours < std::min(same + 2, overlap); ++ours) {
    const auto source = replays.source(ours, start + ours);
    if (!source) continue;
    const Batch& got = unbroken[*source];
    const Batch& due = unbroken[start + ours];
    const auto [first, end] = std::minmax(got.round, due.round);
    order.behind = due.round - got.round;
    order.goes_on |= *source != ours && !is_as_at_first;
    order.is_by_epochs = (due.fed->loader_pass && got.position == due.position) ||
                         (first < end && are_whole_epochs(all, first, end));
    // A seed that grows with each restart gives a later epoch's order, and skips nothing.
    const std::optional<int64_t> epoch = resumed[ours].fed->epoch;
    if (order.is_by_epochs && order.behind < 0 &&
        (excess == 0 || (epoch && epoch == due.fed->epoch))) {
      order.behind = 0;
    } else {
      order.lapse = lapse_of(order, got, due, excess > 0);
    }
    break;
  }
  return order;
}

int64_t epoch_length(const std::vector<const Round*>& rounds) {
  const Batches batches = batches_in(rounds);
  const auto second = std::ranges::find_if(
      batches, [](const Batch& each) { return each.round > 0 && each.position == 0; });
  return second == batches.end() ? 0 : second->round;
}

}  // namespace rankcheck::properties::script
