#include <fmt/format.h>
#include <rankcheck/properties/script/restart.h>

namespace rankcheck::properties::script {

using namespace harness;

bool Restart::has_broken_down() const {
  return std::ranges::count(continuity.lapses, Lapse::kBreakdown, &Lapse::sort) > 0;
}

bool Restart::is_judged() const {
  if (has_broken_down()) return History::of(*run).get<Checkpoints>().has_read_any();
  const auto has_weights = [](const std::vector<Resumed>& files) {
    return std::ranges::any_of(files, [](const Resumed& file) { return file.round.has_value(); });
  };
  return continuity.course == Continuity::kResumes ||
         (continuity.course == Continuity::kIsAfresh &&
          std::ranges::any_of(History::of(*run).get<Checkpoints>().read, has_weights));
}

std::string Restart::name() const {
  const auto world = std::ssize(run->ranks);
  return fmt::format("a {}restart{} from the save after step {}{}",
                     unbroken->restarts > 0 ? "second " : "",
                     world != std::ssize(unbroken->ranks) ? " on " + counted(world, "rank") : "",
                     continuity.from, is_in_epoch ? ", in the middle of an epoch" : "");
}

std::string Restart::whereabouts() const {
  const std::map<int64_t, Save>& saves = unbroken->saves.by_round;
  const auto later = saves.upper_bound(continuity.from);
  std::string words = later == saves.begin() || std::prev(later)->second.where.empty()
                          ? "The save was made in a library"
                          : "The save was made at " + std::prev(later)->second.where;
  const Resumed* best = nullptr;
  const auto worth = [](const Resumed& file) { return std::pair(file.round, file.may_be_save); };
  for (const std::vector<Resumed>& files : History::of(*run).get<Checkpoints>().read) {
    for (const Resumed& file : files) {
      if (!file.path.empty() && (best == nullptr || worth(file) > worth(*best))) best = &file;
    }
  }
  if (best == nullptr) return words + ".";
  return fmt::format("{}, and the restart read {}{}.", words,
                     best->path.substr(best->path.starts_with("./") ? 2 : 0),
                     best->where.empty() ? "" : " at " + best->where);
}

std::string Restart::story(const std::string& of_restart) const {
  std::string words;
  for (const Lapse& lapse : continuity.lapses) {
    words += words.empty() ? "after " + of_restart + ", " : "\nAlso, ";
    words += lapse.words;
    if (!lapse.ranks.empty() && lapse.sort != Lapse::kPlace)
      words += " on " + ranks_in_words(lapse.ranks, std::ssize(run->ranks));
    if (&lapse != continuity.lapses.data()) words += '.';
    if (!lapse.detail.empty()) words += '\n' + lapse.detail;
  }
  return words + '\n' + whereabouts();
}

Outcome Restart::failure(const Trial& trial, std::string message, std::string tag) const {
  Outcome outcome = Outcome::broken(std::move(message), std::move(tag));
  outcome.run = run - trial.observation.data();
  outcome.rests_on_nccl = !run->nccl_rule().empty();
  const Ints ranks = continuity.lapses.empty() ? Ints() : continuity.lapses[0].ranks;
  const int64_t rank = ranks.empty() ? 0 : ranks[0];
  const Timeline resumed = Timeline::of(*run);
  const Sequel sequel{unbroken->ranks[rank % unbroken->ranks.size()], resumed.ranks[rank],
                      continuity.from};
  if (sequel.overlap() > 0 && !has_broken_down()) outcome.evidence = curves_of(sequel, rank);
  return outcome;
}

}  // namespace rankcheck::properties::script
