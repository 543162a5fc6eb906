#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/search/completes.h>
#include <rankcheck/properties/script/course.h>
#include <rankcheck/properties/script/parts.h>
#include <rankcheck/properties/script/race_words.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr size_t kMaxProbedRaces = 16;
constexpr const char* kMendOrder =
    "Usually mended by a dist.barrier() on all ranks between the two, or for a folder by "
    "makedirs(exist_ok=True) on each rank.";
constexpr const char* kOnlyQueued =
    "The NCCL calls between the two only queue kernels, and the host goes on without them. That is "
    "from the wait of torch's Work for NCCL, and was not run on GPUs.\n";

const Races& races_in(const Run& run) { return History::of(run).get<Races>(); }

std::string name_of_race(const ScriptCase& c) { return Race{{{c.held[0]}}, {{c.held[1]}}}.name(); }

bool are_both_writes(const ScriptCase& c) {
  return c.held[0].use == Use::kOpen && c.held[1].use == Use::kOpen;
}

// The places of a probe's interventions.
enum : size_t { kHoldFirst, kHoldLast, kRunAhead };

// The two probes of one race. Both uses are held in each, and in probe N use N goes on last. On its
// way to the other use, a rank runs ahead of the calls that it has only queued. Two writes need no
// turning round to show that they clash.
Jobs probes_holding(const ScriptCase& c, const Scope& scope) {
  Jobs jobs(2, job_of(c, scope));
  for (const size_t last : {0, 1}) {
    jobs[last].role = Role::kProbe;
    jobs[last].question = fmt::format("a race between {} and {}", c.held[0].line, c.held[1].line);
    std::optional<Launch>& launch = jobs[last].launch;
    if (!launch) continue;
    for (const Point& point : {c.held[1 - last], c.held[last]})
      launch->interventions.push_back({"hold", point.rank, point.write()});
    if (!are_both_writes(c)) {
      launch->interventions.push_back(
          {"run_ahead", c.held[1 - last].rank, {{"from", kHoldLast}, {"until", kHoldFirst}}});
    }
  }
  return jobs;
}

// What such a pair has shown.
class Holding {
 public:
  Holding(const Trial& trial, size_t first) : trial_(trial), first_(first) {}

  static std::vector<Holding> all_in(const Trial& trial) {
    std::vector<Holding> pairs;
    for (size_t index = 0; index + 1 < trial.observation.size(); ++index) {
      if (History::of(trial.observation[index]).c.held.empty()) continue;
      pairs.emplace_back(trial, index);
      ++index;
    }
    return pairs;
  }

  const ScriptCase& c() const { return History::of(run(0)).c; }
  bool is_from_case() const { return first_ == 0; }
  bool has_broken_down() const { return is_broken(0) || is_broken(1); }

  Outcome judge() const {
    // The script has changed since the case was saved, or the runs broke down before.
    if ((run(0).fired.empty() && run(1).fired.empty()) || !seen(0) || !seen(1))
      return Outcome::skipped();
    // The same breakdown in both is the holding's doing only if the case itself has none.
    const Run* plain = trial_.last(Role::kCase);
    const bool is_alike = ending(0).tag == ending(1).tag && run(0).culprit == run(1).culprit &&
                          (plain == nullptr || completes({}, *plain).breakdown != Breakdown::kNone);
    for (const size_t probe : {0, 1}) {
      if (is_broken(probe) && !is_alike && races(probe).held.contains(probe) &&
          (!ran_ahead(probe) || is_owed_to_use(probe)))
        return shown(probe, ending(probe).message);
    }
    if (are_both_writes(c())) return judge_writes();
    for (const size_t look : {0, 1}) {
      if (may_read_half(look)) {
        return shown(
            look,
            fmt::format("rank {} reads it whole only by luck: it is emptied and written again",
                        c().held[look].rank));
      }
      if (!sees_otherwise(look)) continue;
      const Access& early = races(1 - look).held.at(look).access;
      if (early.point.use != Use::kRead && ran_ahead(1 - look)) return warning();
      if (early.point.use != Use::kRead && !goes_another_way(early.point.rank)) continue;
      const Use other = seen(1 - look)->point.use;
      if ((other == Use::kMake || other == Use::kEnsure) && ends_alike(early.point.rank))
        return warning();
      // A library may well ask or list for no reason that matters.
      if (early.point.use != Use::kRead && early.where != early.point.line) return warning();
      return shown(1 - look,
                   fmt::format("rank {} {}{}", early.point.rank,
                               early.found ? "reads something else" : "does not find it",
                               early.point.use == Use::kRead ? "" : ", and goes another way"));
    }
    if (!History::of(run(0)).has_order) return Outcome::skipped();
    return is_open() ? warning() : Outcome::holds();
  }

 private:
  const Run& run(size_t probe) const { return trial_.observation.at(first_ + probe); }
  const Races& races(size_t probe) const { return races_in(run(probe)); }
  Outcome ending(size_t probe) const {
    return completes(trial_.jobs[first_ + probe], run(probe)).outcome;
  }
  bool is_broken(size_t probe) const { return ending(probe).state == Outcome::kBroken; }

  // The rank has then computed with results that it did not have, so what it does once its host has
  // read them may be the probe's doing.
  bool ran_ahead(size_t probe) const { return run(probe).fired.contains(kRunAhead); }

  // Whether the breakdown of such a probe is still owed to the use that came early.
  bool is_owed_to_use(size_t probe) const {
    const size_t use = 1 - probe;
    if (!races(0).held.contains(use) || !races(1).held.contains(use)) return false;
    const Races::Held& early = races(probe).held.at(use);
    const Access& late = races(use).held.at(use).access;
    const bool is_refused = early.access.failed && !late.failed;
    if (is_refused && late.point.use != Use::kAsk) return true;
    return (is_refused || early.access.found != late.found) && !early.has_read_gpu;
  }

  bool has_race(size_t probe) const {
    return std::ranges::count(races(probe).found, name_of_race(c()), &Race::name) > 0;
  }

  const Access* seen(size_t use) const {
    for (const size_t probe : {1 - use, use}) {
      if (races(probe).held.contains(use)) return &races(probe).held.at(use).access;
    }
    return nullptr;
  }

  // Whether holding made this use come first in one probe and last in the other.
  bool is_flipped(size_t use) const {
    const auto comes_first = [&](size_t probe) -> std::optional<bool> {
      const auto& held = races(probe).held;
      if (held.size() < 2) return std::nullopt;
      return held.at(use).access.time < held.at(1 - use).access.time;
    };
    return comes_first(1 - use) == true && comes_first(use) == false;
  }

  bool sees_otherwise(size_t look) const {
    if (!seen(look)->looks() || !is_flipped(look)) return false;
    const Races::Held& early = races(1 - look).held.at(look);
    const Races::Held& late = races(look).held.at(look);
    const bool is_unordered = !History::of(run(0)).has_order || has_race(0) || has_race(1);
    return is_unordered && early.access.found != late.access.found && !early.was_made_good &&
           !late.was_made_good;
  }

  // A file that is written again with the bytes that it had is still empty for a moment.
  bool may_read_half(size_t look) const {
    const auto has_content = [&](size_t probe) {
      return races(probe).held.at(look).access.found.value_or(0) != 0;
    };
    return seen(look)->point.use == Use::kRead && seen(1 - look)->point.use == Use::kFill &&
           is_flipped(look) && (has_race(0) || has_race(1)) && !sees_otherwise(look) &&
           has_content(0) && has_content(1);
  }

  // The steps that the rank takes in a probe, and the files that it changes.
  auto deeds(size_t probe, int64_t rank) const {
    return std::pair(History::of(run(probe)).steps(static_cast<int>(rank)),
                     races(probe).changed[rank]);
  }

  bool goes_another_way(int64_t rank) const {
    const auto lines = [&](size_t probe) {
      std::map<std::string, std::set<int64_t>> ran;
      if (const Json& all = run(probe).ranks[rank].lines; all.contains("ran"))
        all["ran"].get_to(ran);
      return ran;
    };
    return lines(0) != lines(1) || deeds(0, rank) != deeds(1, rank);
  }

  // A rank that finds a new folder may look into it, find nothing, and go on as if there were none.
  bool ends_alike(int64_t rank) const {
    const auto weights = [&](size_t probe) {
      return Courses::in(History::of(run(probe)))[rank].weights;
    };
    return deeds(0, rank) == deeds(1, rank) && !weights(0).empty() && weights(0) == weights(1);
  }

  // Each of the two has written the file while the other was held back.
  Outcome judge_writes() const {
    bool is_empty = true;
    for (const size_t probe : {0, 1}) {
      const auto& held = races(probe).held;
      if (held.size() < 2) continue;
      const std::optional<FileWritten>& a = held.at(0).written;
      const std::optional<FileWritten>& b = held.at(1).written;
      const bool are_closed = a && b && a->path == b->path;
      is_empty &= !(are_closed && a->content) && !races(probe).echo;
      if (!(are_closed && a->content != b->content) && !races(probe).clash) continue;
      Outcome outcome = clashed({*seen(0), *seen(1)}, c(), trial_.scope);
      outcome.run = first_ + probe;
      outcome.direct_case = c().write();
      return outcome;
    }
    if (!History::of(run(0)).has_order) return Outcome::skipped();
    return is_empty || !is_flipped(0) ? Outcome::holds() : echoed({*seen(0), *seen(1)});
  }

  // Both probes still have the race, and holding could not turn it round. A use that one of them
  // lacks depends on an earlier race, such as a look for the file, which has probes of its own.
  bool is_open() const {
    if (races(0).held.size() < 2 || races(1).held.size() < 2) return false;
    const auto is_users = [&](size_t use) { return seen(use)->where == seen(use)->point.line; };
    return has_race(0) && has_race(1) && (is_users(0) || is_users(1)) &&
           (!is_flipped(0) ||
            (!seen(0)->looks() && !seen(1)->looks() && seen(0)->changes_content()));
  }

  Outcome warning() const {
    return {Outcome::kWarns,
            "No collective orders these two, though holding a rank back showed no harm:\n" +
                unordered(*seen(0), *seen(1))};
  }

  Outcome shown(size_t probe, const std::string& effect) const {
    const Access& a = *seen(0);
    const Access& b = *seen(1);
    Outcome outcome = Outcome::broken(
        fmt::format("rank {} {} while rank {} {}, in no set order\n{}\nwith "
                    "rank {} held just before that, {}\n{}{}\n{}",
                    b.point.rank, b.deed(), a.point.rank, a.deed(), unordered(a, b),
                    c().held[probe].rank, effect, ran_ahead(probe) ? kOnlyQueued : "", kMendOrder,
                    waiver_for(a, trial_.scope)),
        "", lanes_of(a, b, c().world));
    outcome.run = first_ + probe;
    outcome.direct_case = c().write();
    outcome.rests_on_nccl = ran_ahead(probe);
    return outcome;
  }

  const Trial& trial_;
  size_t first_;
};

// What a rank has done to a file that it went on writing, in the case's own run.
Outcome judge_open_files(const Trial& trial) {
  const Run* plain = trial.last(Role::kCase);
  if (plain == nullptr) return {};
  const Races& races = races_in(*plain);
  const ScriptCase& c = History::of(*plain).c;
  if (const auto& race = races.unfinished) {
    return Outcome::broken(
        fmt::format(
            "rank {} {} before rank {} has finished writing it\n{}\nA write lasts until its "
            "file is closed. Usually mended by closing it before the barrier.\n{}",
            race->second.point.rank, race->second.deed(), race->first.point.rank,
            unordered(race->first, race->second), waiver_for(race->first, trial.scope)),
        "unfinished", lanes_of(race->first, race->second, c.world));
  }
  return races.clash ? clashed(*races.clash, c, trial.scope) : Outcome();
}

bool is_checked(const Trial& trial) {
  return trial.scope.as<ScriptTerms>().files != ScriptTerms::kUnchecked &&
         !contains(trial.scope.unchecked, kFilesOrdered);
}

// Those of the case's own run that are worth a probe, as the cases that hold them.
std::vector<ScriptCase> races_to_probe(const Trial& trial) {
  const Run* plain = trial.last(Role::kCase);
  if (plain == nullptr || !is_checked(trial)) return {};
  // A library fills its cache outside the working folder only once on a real machine.
  const auto is_cached = [](const Access& each) {
    return each.path.starts_with('/') && each.where != each.point.line;
  };
  // Which race is seen first is chance. Two ranks make one folder because of a look, if there was
  // one, and a race with that look says more.
  std::vector<Race> races = races_in(*plain).found;
  std::ranges::stable_partition(races, [](const Race& race) {
    return race.first.point.use != Use::kMake || race.second.point.use != Use::kMake;
  });
  std::vector<ScriptCase> cases;
  for (const Race& race : races) {
    if (is_cached(race.first) && is_cached(race.second) && race.first.changes_existence()) continue;
    cases.emplace_back(History::of(*plain).c).held = {race.first.point, race.second.point};
  }
  return cases;
}

// The races that this search has probed, and the next that it has not.
struct Progress {
  std::set<std::string> probed;
  std::optional<ScriptCase> next;

  explicit Progress(const Trial& trial) : probed(Learnt::in(trial.scope).probed_races) {
    for (const Holding& pair : Holding::all_in(trial)) {
      // A saved case whose lines have moved holds nothing.
      if (!pair.is_from_case() || pair.judge().state != Outcome::kSkipped)
        probed.insert(name_of_race(pair.c()));
    }
    for (const ScriptCase& c : races_to_probe(trial)) {
      if (!next && !probed.contains(name_of_race(c))) next = c;
    }
  }
};

// A race is a fault only once it has been seen to matter.
Outcome judge_files(const Trial& trial) {
  if (!is_checked(trial))
    return Outcome::inapplicable("the contract says files=unchecked; leave that out to check it");
  if (Outcome open = judge_open_files(trial); open.state == Outcome::kBroken) return open;
  Names warnings;
  for (const Holding& pair : Holding::all_in(trial)) {
    Outcome outcome = pair.judge();
    if (outcome.state == Outcome::kBroken) return outcome;
    if (outcome.state == Outcome::kWarns) warnings.push_back(outcome.message);
  }
  if (const Progress progress(trial); progress.next && progress.probed.size() >= kMaxProbedRaces) {
    warnings.push_back(
        fmt::format("No collective orders some uses of files, and only {} such pairs were tried.",
                    kMaxProbedRaces));
  }
  if (!warnings.empty()) return {Outcome::kWarns, fmt::to_string(fmt::join(warnings, "\n"))};
  return History::of(trial.observation[0]).has_order
             ? Outcome::holds()
             : Outcome::inapplicable(
                   "real processes do not show the order of their calls; add a run on sim, with "
                   "--group both");
}

Jobs probe_next_race(const Trial& trial) {
  const auto& c = trial.c.as<ScriptCase>();
  if (trial.jobs.empty())
    return c.held.empty() || !is_checked(trial) ? Jobs() : probes_holding(c, trial.scope);
  const Progress progress(trial);
  if (!progress.next || progress.probed.size() >= kMaxProbedRaces ||
      Learnt::in(trial.scope).has_shown_race || judge_files(trial).state == Outcome::kBroken)
    return {};
  return probes_holding(*progress.next, trial.scope);
}

}  // namespace

ScriptProperty files_ordered() {
  return {{kFilesOrdered,
           "No race on a file does harm: a rank that raises or goes another way, or bytes that "
           "depend on the order.",
           {"files"}},
          [](History& history) {
            history.keep<Courses>();
            history.keep<Races>();
          },
          judge_files,
          probe_next_race};
}

// Once a race has been shown, a case that holds it is being shrunk or confirmed, and asks no more.
bool has_settled_race(const Trial& trial) {
  if (trial.jobs.empty()) return false;
  return judge_files(trial).state == Outcome::kBroken ||
         (Learnt::in(trial.scope).has_shown_race &&
          std::ranges::none_of(Holding::all_in(trial), &Holding::has_broken_down));
}

bool has_races(const Trial& trial) { return !races_to_probe(trial).empty(); }

std::set<std::string> probed_races(const Trial& trial) { return Progress(trial).probed; }

}  // namespace rankcheck::properties::script
