#include <rankcheck/properties/script/rounds.h>

namespace rankcheck::properties::script {

std::string name_as_reset(Lapse::Sort sort) {
  return sort == Lapse::kOptimizer  ? "optimizer"
         : sort == Lapse::kSchedule ? "schedule"
         : sort == Lapse::kData     ? "data"
                                    : "";
}

std::vector<double> Round::rates() const {
  std::vector<double> all;
  for (const RoundUpdate& update : updates)
    std::ranges::copy(update.rates, std::back_inserter(all));
  return all;
}

Rounds::Rounds(History& history) : ranks(history.c.world) {
  // A command's next stage counts its rounds anew, and is not recorded.
  const auto is_over = std::make_shared<std::vector<bool>>(history.c.world);
  history.on<RoundBegun>([this, is_over](int rank, const RoundBegun& begun) {
    if (begun.number != std::ssize(ranks[rank])) (*is_over)[rank] = true;
    if (!(*is_over)[rank]) ranks[rank].push_back({begun});
  });
  history.on<WarmedUp>([this, is_over](int rank, const WarmedUp&) {
    if (!(*is_over)[rank]) ranks[rank].clear();
  });
  history.on<RoundFed>([this, is_over](int rank, const RoundFed& fed) {
    if (!(*is_over)[rank] && !ranks[rank].empty()) ranks[rank].back().passes.push_back(fed);
  });
  history.on<RoundUpdate>([this, is_over](int rank, const RoundUpdate& update) {
    if (!(*is_over)[rank] && !ranks[rank].empty()) ranks[rank].back().updates.push_back(update);
  });
}

Timeline Timeline::of(const harness::Run& run) { return Timeline{.restarts = -1}.then(0, run); }

Timeline Timeline::then(int64_t round, const harness::Run& restart) const {
  const History& history = History::of(restart);
  const auto& later = history.get<Checkpoints>();
  Timeline all = {ranks, saves, round + later.rounds, !restart.was_cut, restarts + 1};
  all.ranks.resize(history.c.world);
  for (size_t rank = 0; rank < all.ranks.size(); ++rank) {
    std::vector<const Round*>& own = all.ranks[rank];
    own.resize(std::min<size_t>(own.size(), round));
    for (const Round& each : history.get<Rounds>().ranks[rank]) own.push_back(&each);
  }
  std::map<int64_t, Save>& by_round = all.saves.by_round;
  by_round.erase(by_round.upper_bound(round), by_round.end());
  for (const auto& [number, save] : later.saves.by_round) by_round[round + number] = save;
  all.saves.since = std::min(saves.since, later.saves.since);
  all.saves.least_size = std::min(saves.least_size, later.saves.least_size);
  return all;
}

}  // namespace rankcheck::properties::script
