#include <fmt/format.h>
#include <rankcheck/harness/search/completes.h>
#include <rankcheck/properties/script/record.h>
#include <rankcheck/properties/script/witness.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr const char* kMendOrder =
    "Usually mended by a dist.barrier() on all ranks between the two, or for a folder by "
    "makedirs(exist_ok=True) on each rank.";

std::string story_of(const Access& access) {
  return fmt::format("rank {} {} at {}", access.point.rank, access.deed(), access.where);
}

std::string unordered(const Access& a, const Access& b) {
  return fmt::format("{}\n{}", story_of(a), story_of(b));
}

Json lanes_of(const Access& a, const Access& b, int64_t world) {
  Json ranks(world, Json::array());
  for (const Access* each : {&a, &b})
    ranks[each->point.rank].push_back(
        {{"text", each->deed()}, {"where", each->where}, {"parts", true}});
  return {
      {"type", "lanes"}, {"ranks", ranks}, {"caption", "No collective comes between these two."}};
}

bool has_race(const Files& files, const std::vector<Point>& points) {
  return std::ranges::any_of(files.races, [&](const Race& race) {
    return race.name() == Race{{points[0]}, {points[1]}}.name();
  });
}

// Both runs of a case that holds a rank back. In run N, use N is the one held.
class Holding {
 public:
  explicit Holding(const Trial& trial) : trial_(trial), case_(trial.c.as<ScriptCase>()) {}

  Outcome judge() const {
    // The script has changed since the case was saved, or the run broke down before.
    if (!seen(0) || !seen(1)) return Outcome::skipped();
    for (size_t run : {0, 1}) {
      const Completion own = completes(trial_.jobs[run], trial_.observation[run]);
      const Completion other = completes(trial_.jobs[1 - run], trial_.observation[1 - run]);
      const bool is_alike = own.outcome.tag == other.outcome.tag &&
                            trial_.observation[0].culprit == trial_.observation[1].culprit;
      if (own.outcome.state == Outcome::kBroken && !is_alike && files(run).held.contains(run))
        return shown(run, own.outcome.message);
    }
    for (size_t look : {0, 1}) {
      if (!sees_otherwise(look)) continue;
      const Access& early = files(1 - look).held.at(look).access;
      // A library may well ask or list for no reason that matters.
      if (early.point.use != Use::kRead && early.where != early.point.line) return warning();
      return shown(1 - look, fmt::format("rank {} {}", early.point.rank,
                                         early.found.is_null() ? "does not find it"
                                                               : "reads something else"));
    }
    if (!ScriptRecord::of(trial_.observation[0]).has_order) return Outcome::skipped();
    return is_open() ? warning() : Outcome::holds();
  }

 private:
  const Files& files(size_t run) const {
    return ScriptRecord::of(trial_.observation.at(run)).files;
  }

  const Access* seen(size_t use) const {
    for (const size_t run : {1 - use, use}) {
      if (files(run).held.contains(use)) return &files(run).held.at(use).access;
    }
    return nullptr;
  }

  // Whether holding made this use come first in one run and last in the other.
  bool is_flipped(size_t use) const {
    const auto comes_first = [&](size_t run) -> std::optional<bool> {
      const auto& held = files(run).held;
      if (held.size() < 2) return std::nullopt;
      return held.at(use).access.time < held.at(1 - use).access.time;
    };
    return comes_first(1 - use) == true && comes_first(use) == false;
  }

  bool sees_otherwise(size_t look) const {
    if (!seen(look)->looks() || !is_flipped(look)) return false;
    const Files::Held& early = files(1 - look).held.at(look);
    const Files::Held& late = files(look).held.at(look);
    const bool is_unordered = !ScriptRecord::of(trial_.observation[0]).has_order ||
                              has_race(files(0), case_.held) || has_race(files(1), case_.held);
    return is_unordered && early.access.found != late.access.found && !early.was_made_good &&
           !late.was_made_good;
  }

  // Both runs still have the race, and holding could not turn it round.
  bool is_open() const {
    const auto is_users = [&](size_t use) { return seen(use)->where == seen(use)->point.line; };
    return has_race(files(0), case_.held) && has_race(files(1), case_.held) &&
           (is_users(0) || is_users(1)) &&
           (!is_flipped(0) ||
            (!seen(0)->looks() && !seen(1)->looks() && seen(0)->changes_content()));
  }

  Outcome warning() const {
    return {Outcome::kWarns,
            "No collective orders these two, though holding a rank back showed no harm:\n" +
                unordered(*seen(0), *seen(1))};
  }

  Outcome shown(size_t run, const std::string& effect) const {
    const Access& a = *seen(0);
    const Access& b = *seen(1);
    return Outcome::broken(fmt::format("rank {} {} while rank {} {}, in no set order\n{}\nwith "
                                       "rank {} held just before that, {}\n{}",
                                       b.point.rank, b.deed(), a.point.rank, a.deed(),
                                       unordered(a, b), case_.held[run].rank, effect, kMendOrder),
                           "", lanes_of(a, b, case_.world));
  }

  const Trial& trial_;
  const ScriptCase& case_;
};

}  // namespace

Outcome files_ordered(const Trial& trial) {
  if (trial.scope.as<ScriptTerms>().files == ScriptTerms::kUnchecked) return Outcome::skipped();
  for (const Run& run : trial.observation) {
    const auto& clash = ScriptRecord::of(run).files.clash;
    if (!clash) continue;
    const auto& c = trial.c.as<ScriptCase>();
    const bool is_apart = c.node_of(clash->first.point.rank) != c.node_of(clash->second.point.rank);
    return Outcome::broken(
        fmt::format(
            "two ranks write one file at the same time\n{}\nUsually mended by writing it on "
            "one rank only, or by putting the rank in its name.{}",
            unordered(clash->first, clash->second),
            is_apart ? "\n" + trial.scope.contract.hint("each node has a disk of its own", "files",
                                                        "per-node")
                     : ""),
        "clash", lanes_of(clash->first, clash->second, trial.c.world));
  }
  if (!trial.c.as<ScriptCase>().held.empty()) return Holding(trial).judge();
  return ScriptRecord::of(trial.observation[0]).has_order ? Outcome::holds() : Outcome::skipped();
}

std::vector<std::pair<std::string, Json>> cases_that_hold(const Trial& trial) {
  std::vector<std::pair<std::string, Json>> cases;
  if (trial.observation.empty() || trial.scope.as<ScriptTerms>().files == ScriptTerms::kUnchecked)
    return cases;
  const Files& files = ScriptRecord::of(trial.observation[0]).files;
  ScriptCase c = trial.c.as<ScriptCase>();
  // A saved case whose lines have moved holds nothing, and is followed up like any other.
  if (files.clash || (!c.held.empty() && files_ordered(trial).state != Outcome::kSkipped))
    return cases;
  // A library fills its cache outside the working folder only once on a real machine.
  const auto is_cached = [](const Access& each) {
    return each.path.starts_with('/') && each.where != each.point.line;
  };
  // Which race is seen first is chance. Two ranks make one folder because of a look, if there was
  // one, and a race with that look says more.
  auto races = files.races;
  std::ranges::stable_partition(races, [](const Race& race) {
    return race.first.point.use != Use::kMake || race.second.point.use != Use::kMake;
  });
  for (const Race& race : races) {
    if (is_cached(race.first) && is_cached(race.second) && race.first.changes_existence()) continue;
    c.held = {race.first.point, race.second.point};
    cases.emplace_back(race.name(), c.write());
  }
  return cases;
}

}  // namespace rankcheck::properties
