// The properties of epochs.h that compare one pass with another.
#include <fmt/format.h>
#include <rankcheck/properties/shared/samplers/epochs.h>

#include <algorithm>
#include <numeric>

namespace rankcheck::properties::sampler {
namespace {

// 18 things have 6e15 orders. One pair of equal orders counts only among far more things, since a
// cheap keyed permutation reaches few of those orders.
constexpr int64_t kFreeEnough = 18;
constexpr int64_t kFreeEnoughForAPair = 256;

std::optional<size_t> differing_rank(const Epoch& one, const Epoch& other) {
  for (size_t rank = 0; rank < one.ranks.size(); ++rank) {
    if (!one.ranks[rank].yields_as(other.ranks[rank])) return rank;
  }
  return std::nullopt;
}

// Generators that began in different states and end in the same one were reseeded.
std::string reseeded_generator(const Epochs& epochs) {
  const Json first = epochs.result(0, 0).value("generators", Json::object());
  const Json second = epochs.result(1, 0).value("generators", Json::object());
  for (const auto& [name, draw] : first.items()) {
    if (second.value(name, Json()) == draw) return name;
  }
  return "";
}

// `varied` differ in `what` alone.
Outcome all_differ(const std::vector<const Epoch*>& varied, const char* what,
                   int64_t Epoch::* value, int64_t freedom) {
  const bool by_pairs = freedom >= kFreeEnoughForAPair;
  if (varied.size() < (by_pairs ? 2 : 4)) return Outcome::skipped();
  for (size_t rank = 0; rank < varied[0]->ranks.size(); ++rank) {
    for (size_t first = 0; first < varied.size(); ++first) {
      const Pass& pass = varied[first]->ranks[rank];
      Ints alike;
      for (size_t other = first; other < varied.size(); ++other) {
        if (varied[other]->ranks[rank].yields_as(pass)) alike.push_back(varied[other]->*value);
      }
      if (alike.size() < (by_pairs ? 2 : varied.size())) continue;
      std::ranges::sort(alike);
      return Outcome::broken(
          fmt::format("rank {} yields the same order for the {}s {}\n  each time {}", rank, what,
                      brief(alike), brief(pass.indices)));
    }
  }
  return Outcome::holds();
}

// What is left of `whole` after some items.
Pass rest_of(const Pass& whole, int64_t items) {
  Pass rest = whole;
  items = std::clamp<int64_t>(items, 0, whole.items());
  int64_t indices = items;
  if (rest.batches) {
    indices = std::reduce(rest.batches->begin(), rest.batches->begin() + items);
    rest.batches->erase(rest.batches->begin(), rest.batches->begin() + items);
  }
  rest.indices.erase(rest.indices.begin(), rest.indices.begin() + indices);
  return rest;
}

}  // namespace

Outcome repeatable(const Epochs& epochs) {
  const Epoch& first = epochs.all[0];
  const Epoch& again = epochs.all[epochs.second_job];
  if (const auto rank = differing_rank(first, again)) {
    return Outcome::broken(
        fmt::format("rank {} yields another order in a new run with the same seed and epoch\n  "
                    "first {}\n  then  {}\n"
                    "The runs differ in the global random generators and in Python's hash seed, "
                    "which orders a set of strings.",
                    *rank, brief(first.ranks[*rank].indices), brief(again.ranks[*rank].indices)));
  }
  if (const std::string name = reseeded_generator(epochs); !name.empty()) {
    return {Outcome::kWarns,
            fmt::format("It reseeds the global generator of {}. Dropout and augmentation draw from "
                        "it too, and may then be alike on all ranks.",
                        name)};
  }
  // A short pass may have come out the same by luck.
  const bool is_sure = std::ssize(first.ranks[0].indices) >= kFreeEnough;
  if (is_sure && epochs.run_length > 1 && epochs.all.size() > epochs.second_job + 1 &&
      differing_rank(epochs.all[1], epochs.all.back())) {
    return {Outcome::kWarns,
            "An epoch's order depends on the epochs that the instance ran before, so a restarted "
            "run gets another."};
  }
  return Outcome::holds();
}

Outcome resumes(const Epochs& epochs) {
  Outcome outcome;
  for (size_t rank = 0; rank < epochs.all[0].ranks.size(); ++rank) {
    const Json& result = epochs.result(0, rank);
    if (!result.contains("resumed")) continue;
    const Pass& whole = epochs.all[0].ranks[rank];
    bool again = false;
    for (const Json& resumed : result["resumed"]) {
      const int64_t after = resumed.at("after");
      const Pass due = rest_of(whole, after);
      const Pass got = read_pass(resumed);
      if (got.indices != due.indices || got.items() != due.items()) {
        return Outcome::broken(
            fmt::format("rank {}, resumed {}after {}, {}\n  the rest is {}\n  it yields   {}", rank,
                        again ? "a second time " : "", whole.counted(after),
                        got.yields_as(whole) ? "starts the epoch again" : "does not yield the rest",
                        brief(due.indices), brief(got.indices)));
      }
      again = true;
    }
    if (epochs.run_length > 1 &&
        result.value("items_after_resumed", INT64_MAX) < epochs.all[1].ranks[rank].items()) {
      outcome = {
          Outcome::kWarns,
          "The epoch after a resumed one is short too: the saved position outlives set_epoch."};
    } else if (outcome.state == Outcome::kSkipped) {
      outcome = Outcome::holds();
    }
  }
  return outcome;
}

Outcome reshuffles(const Epochs& epochs, int64_t freedom) {
  if (!epochs.has_epochs || !epochs.plan.is_small() || freedom < kFreeEnough)
    return Outcome::skipped();
  std::vector<const Epoch*> by_epoch;
  std::vector<const Epoch*> by_seed = {&epochs.all[0]};
  for (size_t i = 0; i < epochs.second_job; ++i) {
    (i < epochs.run_length ? by_epoch : by_seed).push_back(&epochs.all[i]);
  }
  by_epoch.resize(std::min<size_t>(by_epoch.size(), 4));
  const Outcome of_epochs = all_differ(by_epoch, "epoch", &Epoch::number, freedom);
  const Outcome of_seeds = all_differ(by_seed, "seed", &Epoch::seed, freedom);
  return of_seeds.state > of_epochs.state ? of_seeds : of_epochs;
}

Outcome no_starvation(const Epochs& epochs, const std::vector<int32_t>& group_of) {
  const auto run = epochs.run();
  if (!epochs.has_epochs || !epochs.plan.is_small() || std::ssize(run) < kLongRun)
    return Outcome::skipped();
  Ints epochs_in(epochs.size);
  for (const Epoch& epoch : run) {
    const auto draws = epoch.draws(epochs.size);
    for (int64_t sample = 0; sample < epochs.size; ++sample)
      epochs_in[sample] += draws[sample] > 0 ? 1 : 0;
  }
  Ints chances(epochs.size), taken(epochs.size);
  for (int64_t sample = 0; sample < epochs.size; ++sample) {
    chances[group_of[sample]] += std::ssize(run);
    taken[group_of[sample]] += epochs_in[sample];
  }
  Outcome outcome;
  for (int64_t sample = 0; sample < epochs.size; ++sample) {
    if (4 * taken[group_of[sample]] < chances[group_of[sample]]) continue;
    if (epochs_in[sample] == 0) {
      return Outcome::broken(
          fmt::format("sample {} is left out of every one of {} epochs{}\nShuffle first, and cut "
                      "the remainder afterwards.",
                      sample, run.size(), run[0].listing()));
    }
    outcome = Outcome::holds();
  }
  return outcome;
}

}  // namespace rankcheck::properties::sampler
