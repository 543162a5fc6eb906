// The properties of epochs.h that compare one pass with another.
#include <fmt/format.h>
#include <rankcheck/properties/shared/samplers/epochs.h>
#include <rankcheck/properties/shared/skips.h>

#include <algorithm>
#include <numeric>

namespace rankcheck::properties::sampler {
namespace {

// 18 things have 6e15 orders. One pair of equal orders counts only among far more things, since a
// cheap keyed permutation reaches few of those orders.
constexpr int64_t kFreeEnough = 18;
constexpr int64_t kFreeEnoughForAPair = 256;

constexpr const char* kNotMeantToShuffle =
    "the contract says shuffles=no; leave that out to check it";
constexpr const char* kNoEpochs = "it has no set_epoch; give it one if it is meant to shuffle";
constexpr const char* kTooFewOrders =
    "no case had steps and epochs enough to compare orders; run more cases, and pin no size, seed "
    "or epoch";
constexpr const char* kNoLongRun =
    "no case ran enough epochs on few samples; run more cases, or pin run=long and a size up to 8";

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
  const bool is_own = !epochs.terms.follows_global_seed;
  for (size_t rank = 0; rank < epochs.all[0].ranks.size() && is_own; ++rank) {
    for (const Json& pair : epochs.result(0, rank).value("copied", Json::array())) {
      const Pass copy = read_pass(pair.at("got"));
      const Pass original = read_pass(pair.at("due"));
      if (copy.yields_as(original)) continue;
      return Outcome::broken(
          fmt::format(
              "rank {} yields another order from a pickled copy\n  original {}\n  copy     {}",
              rank, brief(original.indices), brief(copy.indices)),
          "copy");
    }
  }
  if (epochs.jobs.size() == 1)
    return Outcome::inapplicable("every case ran only once; pin runs=2 to check it");
  const Epoch& first = epochs.all[0];
  const Epoch& again = epochs.all[epochs.second_job];
  if (const auto rank = differing_rank(first, again)) {
    return Outcome::broken(fmt::format(
        "rank {} yields another order in a new run with the same seed and epoch\n  "
        "first {}\n  then  {}\n"
        "The runs differ in {}Python's hash seed, which orders a set of strings.{}",
        *rank, brief(first.ranks[*rank].indices), brief(again.ranks[*rank].indices),
        is_own ? "the global random generators and in " : "",
        is_own ? "\n" + epochs.contract.hint("it is meant to follow the global generators", "seed",
                                             "global")
               : ""));
  }
  if (!is_own) return Outcome::holds();
  if (const std::string name = reseeded_generator(epochs); !name.empty()) {
    return {Outcome::kWarns,
            fmt::format("It reseeds the global generator of {}. Dropout and augmentation draw from "
                        "it too, and may then be alike on all ranks.",
                        name)};
  }
  // A short pass may have come out the same by luck.
  const bool is_sure = std::ssize(first.ranks[0].indices) >= kFreeEnough;
  if (is_sure && epochs.run_length > 1 && epochs.of_steps > epochs.second_job + 1 &&
      differing_rank(epochs.all[1], epochs.all[epochs.of_steps - 1])) {
    return {Outcome::kWarns,
            "An epoch's order depends on the epochs that the instance ran before, so a restarted "
            "run gets another."};
  }
  return Outcome::holds();
}

// Over all ranks, since another order may deal them other shares.
std::optional<Outcome> short_epoch_after_resume(const Epochs& epochs) {
  if (epochs.run_length < 2 || epochs.all[1].cut()) return std::nullopt;
  const Epoch& next = epochs.all[1];
  int64_t got = 0;
  int64_t due = 0;
  for (size_t rank = 0; rank < next.ranks.size(); ++rank) {
    const int64_t own = std::ssize(next.ranks[rank].indices);
    got += epochs.result(0, rank).value("samples_after_resumed", own);
    due += own;
  }
  if (got >= due) return std::nullopt;
  return Outcome::broken(
      fmt::format("the saved position outlives its epoch: after a resume in epoch {}, epoch {} has "
                  "{} of its {}\nStart from the saved position once, and only in the epoch that it "
                  "was saved in.\n{}",
                  epochs.all[0].number, next.number, got, harness::counted(due, "sample"),
                  hint_at_never(epochs.contract, "your loop makes a new one for the next epoch",
                                kEpochAfterResume)),
      "outlives");
}

Outcome not_resumed(const Epochs& epochs) {
  if (!epochs.jobs[0].tasks[0].contains("stop_after"))
    return Outcome::inapplicable("every case was too large to resume too; pin a smaller one");
  return Outcome::inapplicable(
      "it has no state that can be saved; give it state_dict() and load_state_dict() to check it");
}

Outcome resumes(const Epochs& epochs) {
  // With the global generators, a fresh instance has an order of its own.
  const auto differs = [&](const Pass& got, const Pass& due) {
    return got.items() != due.items() ||
           (!epochs.terms.follows_global_seed && got.indices != due.indices);
  };
  Outcome outcome = not_resumed(epochs);
  std::optional<Outcome> at_end;
  for (size_t rank = 0; rank < epochs.all[0].ranks.size(); ++rank) {
    const Json& result = epochs.result(0, rank);
    if (!result.contains("resumed")) continue;
    const Pass& whole = epochs.all[0].ranks[rank];
    const auto broken = [&](const std::string& how, const Pass& got, const Pass& due) {
      const bool starts_again = got.items() == whole.items() && due.items() < whole.items();
      return Outcome::broken(
          fmt::format("rank {}, resumed {}, {}\n  the rest is {}\n  it yields   {}", rank, how,
                      starts_again ? "starts the epoch again" : "does not yield the rest",
                      brief(due.indices), brief(got.indices)));
    };
    bool again = false;
    for (const Json& resumed : result["resumed"]) {
      const int64_t after = resumed.at("after");
      const Pass due = rest_of(whole, after);
      const Pass got = read_pass(resumed);
      const bool is_again = std::exchange(again, true);
      if (!differs(got, due)) continue;
      if (after == 0 || after < whole.items())
        return broken((is_again ? "a second time after " : "after ") + whole.counted(after), got,
                      due);
      // Only a loader is saved there. It is a fault of its own, and must not hide another.
      at_end = broken("after the last item of the epoch", got, due);
      at_end->tag = "end";
    }
    for (const Json& each : result.value("reloaded", Json::array())) {
      if (each.value("is_at_end", false)) continue;
      const auto step =
          static_cast<Step>(harness::index_of(step_names(), each.at("step").get<std::string>()));
      const Pass due = read_pass(each.at("due"));
      const Pass got = read_pass(each.at("got"));
      if (differs(got, due)) return broken(in_words(step), got, due);
    }
    outcome = Outcome::holds();
  }
  return short_epoch_after_resume(epochs).value_or(at_end.value_or(outcome));
}

Outcome reshuffles(const Epochs& epochs, int64_t freedom) {
  if (!epochs.terms.shuffles) return Outcome::inapplicable(kNotMeantToShuffle);
  for (const Epoch& epoch : epochs.run()) {
    for (size_t rank = 0; rank < epoch.ranks.size(); ++rank) {
      const Pass& pass = epoch.ranks[rank];
      if (pass.items() == 0 || pass.inner_epoch.value_or(epoch.number) == epoch.number) continue;
      return Outcome::broken(
          fmt::format("on rank {}, epoch {} never reaches the sampler that it wraps, which ran at "
                      "epoch {}\nPass set_epoch on, and read the inner sampler anew for each pass.",
                      rank, epoch.number, *pass.inner_epoch),
          "inner");
    }
  }
  if (!epochs.has_epochs && epochs.second_job < 2) return Outcome::inapplicable(kNoEpochs);
  if (!epochs.plan.is_small() || freedom < kFreeEnough) return Outcome::inapplicable(kTooFewOrders);
  std::vector<const Epoch*> by_epoch;
  std::vector<const Epoch*> by_seed = {&epochs.all[0]};
  for (size_t i = 0; i < epochs.second_job; ++i) {
    (i < epochs.run_length ? by_epoch : by_seed).push_back(&epochs.all[i]);
  }
  by_epoch.resize(std::min<size_t>(by_epoch.size(), 4));
  const Outcome of_epochs = all_differ(by_epoch, "epoch", &Epoch::number, freedom);
  const Outcome of_seeds = all_differ(by_seed, "seed", &Epoch::seed, freedom);
  Outcome outcome = of_seeds.state > of_epochs.state ? of_seeds : of_epochs;
  if (outcome.state == Outcome::kBroken)
    outcome.message += "\n" + epochs.contract.hint("it is not meant to shuffle", "shuffles", "no");
  return with_reason(std::move(outcome), kTooFewOrders);
}

Outcome not_shuffled(const Epochs& epochs) {
  return Outcome::inapplicable(epochs.terms.shuffles
                                   ? "every case had shuffle=False; let it shuffle to check it"
                                   : kNotMeantToShuffle);
}

Outcome keeps_one_order(const Epochs& epochs) {
  if (!epochs.terms.shuffles || epochs.second_job < 2) return not_shuffled(epochs);
  const Epoch& first = epochs.all[0];
  for (const Epoch& epoch : std::span(epochs.all).first(epochs.second_job)) {
    const auto rank = differing_rank(first, epoch);
    if (!rank) continue;
    return Outcome::broken(
        fmt::format("with shuffle=False, rank {} still changes its order{}\n  first {}\n  then  {}",
                    *rank, epoch.when, brief(first.ranks[*rank].indices),
                    brief(epoch.ranks[*rank].indices)),
        "unshuffled");
  }
  // That shows nothing of a new order, which is what the property is counted for.
  return not_shuffled(epochs);
}

Outcome no_starvation(const Epochs& epochs, const std::vector<int32_t>& group_of) {
  const auto run = epochs.run();
  if (!epochs.terms.shuffles) return Outcome::inapplicable(kNotMeantToShuffle);
  if (!epochs.has_epochs) return Outcome::inapplicable(kNoEpochs);
  if (!epochs.plan.is_small() || std::ssize(run) < kLongRun)
    return Outcome::inapplicable(kNoLongRun);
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
  Outcome outcome = Outcome::inapplicable(
      "an epoch draws under a quarter of the samples; make it longer to check it");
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
