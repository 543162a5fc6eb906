#include <fmt/format.h>
#include <rankcheck/properties/script/restarts.h>
#include <rankcheck/properties/script/restored.h>

#include <span>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

// A rotation of checkpoints seldom removes one before the third.
constexpr size_t kFirstSaves = 3;
// A restart is followed for two epochs or this many rounds. A training that would end within as
// many more is run to its end.
constexpr int64_t kLeastRoundsAfter = 32;
constexpr int64_t kMostRoundsAfter = 512;
// The rounds whose whole state is told: the first, and a few from each save on.
constexpr int64_t kFirstDetailed = 64;
constexpr int64_t kDetailedAfterSave = 8;
constexpr size_t kMostDetailedSaves = 32;
// A script with no seed draws other numbers in each life.
constexpr int64_t kSeedStep = 7919;
constexpr const char* kGiveArguments =
    "if it needs arguments to resume, give them with --resume-with";

void on_all(Probe& probe, int64_t world, const char* sort, const Json& point) {
  for (int64_t rank = 0; rank < world; ++rank) probe.own.push_back({sort, rank, point});
}

Json record_of(const Ints& saves, const Ints& snapshots) {
  Json point = {{"detailed", {{0, kFirstDetailed}}}, {"searched", {0, 1}}};
  for (size_t index = 0; index < std::min(saves.size(), kMostDetailedSaves); ++index)
    point["detailed"].push_back({saves[index] - 1, saves[index] + kDetailedAfterSave});
  for (const int64_t round : snapshots) {
    point["detailed"].push_back({round - 1, round + kDetailedAfterSave});
    for (const int64_t each : {round, round + 1}) point["searched"].push_back(each);
  }
  return point;
}

Json loads_of(const Saves& saves, int64_t last, bool ends) {
  Json samples = Json::object();
  for (const auto& [round, save] : saves.by_round) {
    for (const std::string& sample : round <= last ? save.samples : std::set<std::string>())
      samples[sample] = round;
  }
  return {
      {"samples", samples}, {"since", saves.since}, {"least", saves.least_size}, {"ends", ends}};
}

// At an epoch's end, a step later, or further in. Only in the last place does a restart that goes
// back to the epoch's start repeat more than a step.
int place_in_epoch(const Checkpoints& run, int64_t save) {
  if (run.epoch_ends.contains(save)) return 0;
  return !run.epoch_ends.empty() && (save == 1 || run.epoch_ends.contains(save - 1)) ? 1 : 2;
}

Unjudged no_resume(const Run& run) {
  if (const std::string how = how_it_broke(run); !how.empty())
    return {fmt::format("a restart {}, before it read any save", how), kGiveArguments};
  return {"a restart read no save before it trained", kGiveArguments};
}

}  // namespace

bool Restarts::are_due(const Trial& trial) {
  const Learnt& learnt = Learnt::in(trial.scope);
  const auto& c = trial.c.as<ScriptCase>();
  return !learnt.never_resumes && c.world <= learnt.misresumed_on &&
         !learnt.restarted.contains({c.world, c.nodes});
}

bool Restarts::is_brief() const {
  const History& history = history_of(trial_);
  return !Learnt::in(trial_.scope).restarted.empty() &&
         (history.c.nodes == 1 || history.terms.files != ScriptTerms::kPerNode);
}

Restarts::Restarts(const Trial& trial)
    : trial_(trial), plain_(history_of(trial).get<Checkpoints>()) {
  if (plain_.saves.by_round.empty()) {
    if (!trial.last(Role::kCase)->was_cut)
      throw Unjudged{"the script saved no weights", "give it the arguments with which it does"};
    throw Unjudged{fmt::format("the run ended after {}, before its first save",
                               counted(history_of(trial).steps(0), "step")),
                   "have it save sooner, or raise --steps or --budget"};
  }
  if (Learnt::in(trial.scope).restarted.empty() && trial.scope.resume_with.empty())
    require_resuming();
  choose_saves();
  unbroken_run_ = &run(unbroken("its saves, in a run that goes on"));
  if (const std::string how = how_it_broke(*unbroken_run_); !how.empty())
    throw Unjudged{"a run whose saves were kept " + how, "mend that first"};
  unbroken_ = std::make_shared<Timeline>(Timeline::of(*unbroken_run_));
  const Names& settings = History::of(*unbroken_run_).get<Checkpoints>().settings;
  const auto [ours, theirs] = std::ranges::mismatch(settings, plain_.settings);
  has_repeatable_rates = ours == settings.end() || theirs == plain_.settings.end();
  std::erase_if(saves_, [&](int64_t save) { return snapshots().at(save).empty(); });
  if (!saves_.empty()) return;
  if (snapshots().is_partial())
    throw Unjudged{"there was no room to keep its files", "set TMPDIR to a folder with more"};
  throw Unjudged{"a second run did not come to its saves",
                 "have it save sooner, or raise --budget"};
}

void Restarts::require_resuming() {
  const Run& plain = *trial_.last(Role::kCase);
  if (plain.disks.empty()) return;
  Probe probe = restart("whether a restart reads a save", plain.disks, {}, INT64_MAX);
  probe.own.clear();
  on_all(probe, trial_.c.world, "restart", loads_of(plain_.saves, INT64_MAX, true));
  probe.steps = 2;
  const Run& first = run(probe);
  const auto& found = History::of(first).get<Checkpoints>();
  const bool has_broken = !how_it_broke(first).empty();
  // A script may clear its checkpoints away as it ends, or mark its work as done.
  const bool is_in_doubt =
      found.misses_what_was_removed(plain_) || (!has_broken && found.saves.since == INT64_MAX);
  if (!found.has_read_save() && !(has_broken && found.has_read_any()) && !is_in_doubt)
    throw no_resume(first);
  if (!plain.was_cut) ending_when_done = how_it_broke(first);
}

void Restarts::choose_saves() {
  const auto is_sure = [](const auto& each) { return each.second.is_sure; };
  // The final model may be the only file that shows its weights, beside compressed checkpoints.
  const bool has_sure = std::ranges::any_of(plain_.saves.by_round, [&](const auto& each) {
    return is_sure(each) && each.first < plain_.rounds;
  });
  for (const auto& each : plain_.saves.by_round) {
    if (is_sure(each) || !has_sure) all_saves_.push_back(each.first);
  }
  std::set<int64_t> chosen;
  // Going back to the start of the first epoch looks like a new training.
  const int64_t first_end = plain_.epoch_ends.empty() ? 0 : *plain_.epoch_ends.begin();
  std::set<std::pair<int, bool>> sorts;
  // A save from before the first update has no state of the optimizer's to lose.
  const auto trained = std::ranges::find_if(all_saves_, [&](int64_t save) {
    return save >= plain_.first_update.value_or(0) && save < plain_.rounds;
  });
  const std::span saves(trained == all_saves_.end() ? all_saves_.begin() : trained,
                        all_saves_.end());
  for (size_t index = 0; index < saves.size(); ++index) {
    const int64_t save = saves[index];
    const bool is_inner = index > 0 && save < plain_.rounds;
    if ((is_inner && sorts.emplace(place_in_epoch(plain_, save), save >= first_end).second) ||
        index < kFirstSaves)
      chosen.insert(save);
  }
  // Those arguments may name one checkpoint, which is most likely among the last.
  for (size_t back = 1; !trial_.scope.resume_with.empty() && back <= 2; ++back)
    chosen.insert(all_saves_[all_saves_.size() - std::min(back, all_saves_.size())]);
  saves_.assign(chosen.begin(), chosen.end());
}

int64_t Restarts::rounds_after_a_save() const {
  const int64_t epoch = plain_.epoch_ends.empty() ? 0 : *plain_.epoch_ends.begin();
  return std::clamp(2 * epoch + 2, kLeastRoundsAfter, kMostRoundsAfter);
}

Ints Restarts::later_saves(int64_t save) const {
  Ints later;
  for (const int64_t each : all_saves_) {
    if (each > save && later.size() < 2) later.push_back(each - save);
  }
  return later;
}

const Run& Restarts::run(const Probe& probe) const {
  const Run* done = run_of(trial_, probe);
  if (done == nullptr) throw Wanted{probe};
  if (done->ranks.empty())
    throw Unjudged{"its restarts did not fit into the --budget", "raise that, or lower --steps"};
  if (const std::string& why = History::of(*done).unfit; !why.empty())
    throw Unjudged{"a restart was given up, since " + why, "change that for the check"};
  const bool has_broken = !how_it_broke(*done).empty() || done->mismatch || done->command;
  if (!done->unpretended.empty())
    throw Unjudged{"a restart needs a real GPU: " + done->unpretended[0], "see docs/gpus.md"};
  if (has_broken && !done->obstacles.empty())
    throw Unjudged{"a restart failed after rankcheck had denied it something", done->obstacles[0]};
  return *done;
}

Probe Restarts::unbroken(std::string purpose) const {
  Probe probe{.purpose = std::move(purpose), .is_optional = true};
  const Ints later = later_saves(saves_.back());
  const int64_t end = saves_.back() + (later.empty() ? 0 : later[0]) + rounds_after_a_save();
  if (end + kLeastRoundsAfter < plain_.rounds) probe.steps = end;
  on_all(probe, trial_.c.world, "record", record_of(all_saves_, saves_));
  on_all(probe, trial_.c.world, "snapshot", {{"rounds", saves_}, {"follows", !is_brief()}});
  probe.change = [](Launch& launch) { launch.takes_snapshots = true; };
  return probe;
}

Probe Restarts::restart(std::string purpose, const Disks& disks, const Timeline& timeline,
                        int64_t last) const {
  const int64_t count = timeline.restarts + 1;
  Probe probe{.purpose = std::move(purpose), .is_optional = true, .c = history_of(trial_).c};
  probe.c->rng_seed = (probe.c->rng_seed + count * kSeedStep) % (INT32_MAX - kMaxWorld);
  // It is not to meet what the case itself never came to.
  if (!timeline.is_whole) probe.steps = std::max<int64_t>(timeline.rounds - last, 2);
  on_all(probe, trial_.c.world, "restart", loads_of(timeline.saves, last, false));
  probe.change = [disks, count, words = trial_.scope.resume_with](Launch& launch) {
    launch.disks = disks;
    launch.restarts = count;
    launch.takes_snapshots = true;
    launch.arguments.insert(launch.arguments.end(), words.begin(), words.end());
  };
  return probe;
}

Restart Restarts::judged(const Probe& probe, std::shared_ptr<const Timeline> timeline,
                         int64_t last) const {
  const Run& done = run(probe);
  Continuity continuity = continuity_of(done, *timeline, last, has_repeatable_rates);
  const bool is_in_epoch = timeline->restarts == 0 && !plain_.epoch_ends.empty() &&
                           !plain_.epoch_ends.contains(continuity.from) &&
                           continuity.from < plain_.rounds;
  return {&done, std::move(timeline), last, std::move(continuity), is_in_epoch};
}

Restart Restarts::after(int64_t save) const {
  Probe probe =
      restart(fmt::format("a restart after step {}", save), snapshots().at(save), *unbroken_, save);
  const Ints later = is_brief() ? Ints() : later_saves(save);
  on_all(probe, trial_.c.world, "record", record_of(later, later));
  on_all(probe, trial_.c.world, "snapshot", {{"rounds", later}, {"follows", false}});
  return judged(probe, unbroken_, save);
}

// The first save comes last, since a restart that repeats one epoch looks like a new training
// there. So does one after which no step is left.
std::vector<Restart> Restarts::whole() const {
  Ints order = saves_;
  std::rotate(order.begin(), order.begin() + 1, order.end());
  std::ranges::stable_partition(order, [&](int64_t save) { return save < unbroken_->rounds; });
  std::vector<Restart> all;
  std::optional<Restart> other;
  std::set<int> sorts;
  for (const int64_t save : order) {
    const bool is_new_sort = !sorts.contains(place_in_epoch(plain_, save));
    const bool is_wanted = plain_.epoch_ends.empty() ? all.size() < 2 : is_new_sort;
    if (!all.empty() && (is_brief() || !is_wanted || save >= unbroken_->rounds)) continue;
    Restart each = after(save);
    if (!each.is_judged() || (each.has_broken_down() && save >= unbroken_->rounds)) {
      if (!other || each.continuity.course < other->continuity.course) other = std::move(each);
      continue;
    }
    sorts.insert(place_in_epoch(plain_, each.continuity.from));
    if (all.emplace_back(std::move(each)).continuity.has_failure()) break;
  }
  if (!all.empty() || !other) return all;
  if (other->continuity.course == Continuity::kIsNew)
    throw Unjudged{"a restart began a new training from the saved weights", kGiveArguments};
  if (other->continuity.course <= Continuity::kHasNoStep)
    throw Unjudged{"no step came after a save that it resumes from", "have it train on after one"};
  if (History::of(*other->run).get<Checkpoints>().has_read_save() &&
      other->continuity.course == Continuity::kIsUnseen)
    throw Unjudged{"its saves came at other steps in a second run", "have it save by steps"};
  throw no_resume(*other->run);
}

std::optional<Restart> Restarts::again(const Restart& first) const {
  const int64_t from = first.continuity.from;
  const auto timeline = std::make_shared<Timeline>(unbroken_->then(from, *first.run));
  const auto own = timeline->saves.by_round.upper_bound(from);
  for (const int64_t round : later_saves(first.last)) {
    const Disks disks = first.run->snapshots->at(round);
    const int64_t last = from + round;
    if (own == timeline->saves.by_round.end() || own->first > last || disks.empty() ||
        last >= timeline->rounds)
      continue;
    Probe probe =
        restart(fmt::format("a second restart after step {}", last), disks, *timeline, last);
    on_all(probe, trial_.c.world, "record", record_of({}, {}));
    Restart second = judged(probe, timeline, last);
    if (second.has_broken_down() || second.continuity.course != Continuity::kResumes ||
        second.continuity.from > from)
      return second;
  }
  return std::nullopt;
}

Restart Restarts::on_ranks(int64_t world, const Restart& like) const {
  Probe probe = restart("a restart on " + counted(world, "rank"), snapshots().at(like.last),
                        *unbroken_, like.last);
  if (probe.c) probe.c->world = world;
  probe.own.clear();
  on_all(probe, world, "restart", loads_of(unbroken_->saves, like.last, false));
  on_all(probe, world, "record", record_of({}, {}));
  return judged(probe, unbroken_, like.last);
}

// It goes on through that save, which what the crash has left may be in the way of.
Restart Restarts::from_crash(int64_t save, size_t index) const {
  Probe probe =
      restart(fmt::format("a crash at point {} of the save after step {}", index + 1, save),
              snapshots().crashes(save).at(index).disks, *unbroken_, save);
  const auto own = std::ranges::lower_bound(all_saves_, save);
  const int64_t steps = save - (own == all_saves_.begin() ? 0 : *(own - 1));
  probe.steps = steps + std::min(kDetailedAfterSave / 2, probe.steps.value_or(INT64_MAX));
  on_all(probe, trial_.c.world, "record", record_of({}, {}));
  return judged(probe, unbroken_, save);
}

// An optimizer of the script's own shows its state only by what it does with a known gradient.
void Restarts::probe_update(Restart& doubtful) const {
  Continuity& continuity = doubtful.continuity;
  if (!continuity.doubtful_update || continuity.has_failure()) return;
  const int64_t round = *continuity.doubtful_update;
  const int64_t due = continuity.from + round;
  Probe first = unbroken(fmt::format("the update of step {}", due + 1));
  on_all(first, trial_.c.world, "steady", {{"round", due}});
  first.steps = std::max(due + 2, doubtful.last + 1);
  const Run& steady = run(first);
  const Timeline theirs = Timeline::of(steady);
  const Disks disks = steady.snapshots->at(continuity.from);
  if (disks.empty()) return;
  Probe second = restart(first.purpose + " after a restart", disks, theirs, continuity.from);
  on_all(second, trial_.c.world, "record", record_of({}, {}));
  on_all(second, trial_.c.world, "steady", {{"round", round}});
  second.steps = round + 2;
  const Timeline ours = Timeline::of(run(second));
  for (int64_t rank = 0; rank < trial_.c.world; ++rank) {
    const Sequel sequel{theirs.ranks[rank], ours.ranks[rank], continuity.from};
    if (auto lapse = lapse_in_update(sequel, round))
      continuity.add(*std::move(lapse), rank, history_of(trial_).terms);
  }
}

}  // namespace rankcheck::properties::script
