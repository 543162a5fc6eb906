// The looser promises of a resume, which hold for all ranks together.
#include <fmt/format.h>
#include <rankcheck/properties/loader/parts.h>

namespace rankcheck::properties::loader {
namespace {

using sampler::brief;
using sampler::Census;
using sampler::Epoch;
using sampler::read_pass;

// An epoch in two parts.
struct Restart {
  std::string how;
  Epoch before;
  Epoch after;
  Epoch unbroken;
  // How far another remainder may take it from the unbroken epoch.
  int64_t may_lose = 0;
  int64_t may_repeat = 0;
};

// A rank whose epoch ended sooner has fewer turns, and stays at its last.
Restart restart_at(const Facts& f, size_t turn) {
  Restart restart{.unbroken = f.epochs.all[0]};
  int64_t most = 0;
  for (size_t rank = 0; rank < restart.unbroken.ranks.size(); ++rank) {
    const Json& turns = f.epochs.result(0, rank).at("resumed");
    const Json& resumed = turns.at(std::min(turn, turns.size() - 1));
    restart.before.ranks.push_back({.indices = resumed.at("before")});
    restart.after.ranks.push_back(read_pass(resumed));
    most = std::max<int64_t>(most, resumed.at("after"));
  }
  restart.how = fmt::format("{}after {}", turn == 0 ? "" : "once more ",
                            restart.unbroken.ranks[0].counted(most));
  return restart;
}

std::vector<Restart> restarts(const Facts& f) {
  std::vector<Restart> all;
  size_t turns = 0;
  size_t reloads = SIZE_MAX;
  const auto& ranks = f.epochs.observation[0].ranks;
  for (const harness::RankRecord& rank : ranks) {
    if (!rank.result.contains("resumed")) return all;
    turns = std::max(turns, rank.result["resumed"].size());
    reloads = std::min(reloads, rank.result.value("reloaded", Json::array()).size());
  }
  for (size_t turn = 0; turn < turns; ++turn) all.push_back(restart_at(f, turn));
  for (size_t reload = 0; reload < reloads; ++reload) {
    Restart& restart = all.emplace_back();
    for (const harness::RankRecord& rank : ranks) {
      const Json& each = rank.result["reloaded"][reload];
      restart.how = in_words(static_cast<sampler::Step>(
          harness::index_of(sampler::step_names(), each.at("step").get<std::string>())));
      restart.unbroken.ranks.push_back(read_pass(each.at("due")));
      restart.after.ranks.push_back(
          read_pass(each.at(each.value("is_at_end", false) ? "due" : "got")));
    }
  }
  const size_t last = f.epochs.jobs.size() - 1;
  if (f.epochs.jobs[last].role != harness::Role::kRestart) return all;
  Restart& elastic = all.emplace_back(restart_at(f, 0));
  elastic.how +=
      fmt::format(" on {} with {}", harness::counted(f.loader.resume_world, "rank"),
                  harness::counted(f.epochs.result(last, 0).value("num_workers", 0), "worker"));
  elastic.after.ranks.clear();
  for (const harness::RankRecord& rank : f.epochs.observation[last].ranks)
    elastic.after.ranks.push_back(read_pass(rank.result.at("rest")));
  if (f.remainder == Terms::kDrop) elastic.may_lose = f.step_of(last) - 1;
  if (f.terms.remainder == Terms::kPad) elastic.may_repeat = f.step_of(last) - 1;
  return all;
}

Outcome judge_restart(const Facts& f, const Restart& restart) {
  Epoch joined = restart.after;
  joined.ranks.insert(joined.ranks.end(), restart.before.ranks.begin(), restart.before.ranks.end());
  const Census got(joined, f.c.size);
  const Census due(restart.unbroken, f.c.size);
  const bool loses = std::ssize(got.lost) > std::ssize(due.lost) + restart.may_lose;
  const bool repeats =
      f.own_terms.resume == Terms::kElastic && got.repeats > due.repeats + restart.may_repeat;
  if (!loses && !repeats) return Outcome::holds();
  Ints samples;
  std::ranges::set_difference(loses ? got.lost : got.repeated, loses ? due.lost : Ints(),
                              std::back_inserter(samples));
  std::string taken;
  for (size_t rank = 0; rank < std::min<size_t>(restart.before.ranks.size(), 6); ++rank)
    taken +=
        fmt::format("\n  rank {} had taken {}", rank, brief(restart.before.ranks[rank].indices));
  return Outcome::broken(
      fmt::format("resumed {}, the epoch {} {}\n  {}: {}{}{}", restart.how,
                  loses ? "loses" : "repeats", harness::counted(std::ssize(samples), "sample"),
                  loses ? "lost" : "repeated", brief(samples), taken, restart.after.listing()));
}

std::optional<Outcome> unsaved(const Facts& f) {
  for (size_t rank = 0; rank < f.epochs.observation[0].ranks.size(); ++rank) {
    const Json& result = f.epochs.result(0, rank);
    if (!result.contains("unsaved")) continue;
    return Outcome::broken(
        fmt::format("rank {} cannot save its state: {}\n{}", rank,
                    result["unsaved"].get<std::string>(),
                    f.scope.contract.hint("it is never resumed", "resume", "none")),
        "unsaved");
  }
  return std::nullopt;
}

}  // namespace

Outcome resumes(const Facts& f) {
  if (f.own_terms.resume == Terms::kNever)
    return Outcome::inapplicable("the contract says resume=none; leave that out to check it");
  if (auto fault = unsaved(f)) return *std::move(fault);
  if (f.own_terms.has_state && f.own_terms.is_bare && f.workers > 0) {
    return Outcome::inapplicable(
        "each worker advances its own copy of the state; return a loader that saves those");
  }
  const bool is_exact = f.own_terms.resume == Terms::kSameItems;
  Outcome outcome = is_exact ? sampler::resumes(f.epochs) : sampler::not_resumed(f.epochs);
  if (is_exact && (outcome.state != Outcome::kBroken || outcome.tag == "outlives")) return outcome;
  if (outcome.tag == "end") {
    outcome.message +=
        "\n" + sampler::hint_at_never(f.scope.contract,
                                      "your loop goes on with the next epoch from such a state",
                                      "save-at-end");
    return outcome;
  }
  if (f.remainder == Terms::kReplacement) {
    return is_exact ? outcome
                    : sampler::short_epoch_after_resume(f.epochs).value_or(Outcome::inapplicable(
                          "under remainder=replacement only resume=exact can be judged; declare "
                          "that to check it"));
  }
  for (const Restart& restart : restarts(f)) {
    Outcome own = judge_restart(f, restart);
    if (own.state == Outcome::kBroken) return is_exact ? outcome : own;
    if (!is_exact) outcome = Outcome::holds();
  }
  if (!is_exact) return sampler::short_epoch_after_resume(f.epochs).value_or(outcome);
  outcome.message +=
      "\n" + f.scope.contract.hint("samples may repeat after a resume", "resume", "no-loss");
  return outcome;
}

}  // namespace rankcheck::properties::loader
