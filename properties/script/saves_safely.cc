// The points inside a save are tried in their order, so the one that is reported is the first that
// fails. A point is passed over if an earlier restart looked at nothing in which the files there
// differ from its own, since a restart from it would do just the same.
#include <fmt/format.h>
#include <rankcheck/properties/script/restarts.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr size_t kMostCrashes = 24;
constexpr const char* kMendSave =
    "Usually mended by writing under another name, and then os.replace once every rank has "
    "finished. Remove an old checkpoint only after that, and resume only from a finished one.";

std::string crash_in_words(const Snapshots::Crash& crash) {
  const std::string here = std::filesystem::current_path().string();
  const std::string path = is_inside(crash.path, here) && crash.path != here
                               ? crash.path.substr(child_of(here, "").size())
                               : crash.path;
  if (crash.is_torn) return fmt::format("while {} is written", path);
  constexpr std::array kDeeds = {"{} is written", "{} is made", "a file is renamed to {}",
                                 "{} is removed"};
  return "just before " + fmt::format(fmt::runtime(kDeeds.at(crash.deed)), path);
}

// The last save that a restart gets further with than with the one before.
struct Target {
  Restart after;
  std::optional<Restart> before;
  bool is_named = false;  // by --resume-with, which works with none of the other saves
};

Target target_of(const Trial& trial, const Restarts& restarts) {
  const Restart first = restarts.whole().at(0);
  if (first.has_broken_down())
    throw Unjudged{"a restart fails even from a whole save", "mend that first"};
  const auto can_go_on = [](const Restart& each) {
    return each.continuity.course <= Continuity::kHasNoStep;
  };
  Ints saves = restarts.saves();
  // Some scripts cannot even start once they are done, which would hide what a crash does.
  if (saves.size() > 2 && saves.back() >= first.unbroken->rounds) saves.pop_back();
  std::vector<size_t> places;
  for (size_t place = 1; place < saves.size(); ++place) places.push_back(place);
  if (places.size() > 1) std::swap(places[0], places[1]);  // The third may be the first to rotate.
  for (const size_t place : places) {
    Restart after = restarts.after(saves[place]);
    if (!can_go_on(after)) continue;
    Restart before = restarts.after(saves[place - 1]);
    if (can_go_on(before) && before.continuity.from < after.continuity.from)
      return {std::move(after), std::move(before)};
  }
  return {first, std::nullopt, !trial.scope.resume_with.empty() && restarts.saves().size() > 1};
}

// What is wrong from a whole save too is for `resumes` to tell of.
void keep_new_lapses(Restart& crashed, const Target& target) {
  std::erase_if(crashed.continuity.lapses, [&](const Lapse& lapse) {
    const auto has_it = [&](const Restart& whole) {
      return std::ranges::any_of(whole.continuity.lapses, [&](const Lapse& each) {
        return lapse.sort == Lapse::kBreakdown
                   ? each.words == lapse.words
                   : each.sort == lapse.sort && each.is_failure >= lapse.is_failure;
      });
    };
    return has_it(target.after) || (target.before && has_it(*target.before));
  });
}

// The headline's end; empty if it has gone on from one whole checkpoint.
std::string harm_to(const Restart& crashed, const Target& target) {
  const Continuity& continuity = crashed.continuity;
  if (crashed.has_broken_down()) {
    // Arguments that name a checkpoint cannot work until it is whole.
    if (target.is_named || (!target.before && !crashed.is_judged())) return {};
    return "the restart fails";
  }
  const bool is_idle = continuity.course == Continuity::kIsUnseen && !crashed.run->was_cut &&
                       Timeline::of(*crashed.run).rounds == 0;
  if (continuity.course == Continuity::kIsAfresh || is_idle) {
    if (!target.before) return {};
    return fmt::format("the restart {} nothing, although the save after step {} was whole",
                       is_idle ? "trains" : "begins from", target.before->continuity.from);
  }
  return continuity.lapses.empty() ? "" : "the restart trains on from a mixture";
}

// A run's files are all on one file system, as a cluster's are not.
Outcome judge_moves(const Trial& trial, const Restart& whole) {
  for (const std::string& target : history_of(trial).get<Checkpoints>().moved_from_tmp) {
    const auto is_it = [&](const Resumed& file) { return is_inside(file.path, target); };
    if (std::ranges::none_of(History::of(*whole.run).get<Checkpoints>().read[0], is_it)) continue;
    return {
        Outcome::kWarns,
        fmt::format("{} is written in the temporary folder, and then moved.\nThat is safe from a "
                    "crash only if the two are on one file system. Write it beside its final "
                    "name, or set TMPDIR to a folder there.",
                    target.substr(target.starts_with("./") ? 2 : 0))};
  }
  return Outcome::holds();
}

Inquiry inquire_saves(const Trial& trial) {
  if (!trial.scope.as<ScriptTerms>().needs_safe_saves)
    throw Unjudged{"the contract has saves=in-place", "take that out to check it"};
  if (!Restarts::are_due(trial)) return {Outcome::skipped()};
  const Restarts restarts(trial);
  if (restarts.is_brief()) return {Outcome::skipped()};
  const Target target = target_of(trial, restarts);
  const int64_t save = target.after.last;
  const Snapshots& snapshots = restarts.snapshots();
  const std::vector<Snapshots::Crash>& crashes = snapshots.crashes(save);
  if (crashes.empty())
    throw Unjudged{"no change to a file was seen in a save", "have it save by steps"};
  std::vector<std::pair<const Run*, Disks>> tried;
  for (const auto& whole : {std::optional(target.after), target.before}) {
    if (whole && whole->run->snapshots) tried.emplace_back(whole->run, snapshots.at(whole->last));
  }
  Inquiry inquiry{judge_moves(trial, target.after)};
  if (snapshots.is_partial()) inquiry.untried = "some points inside a save, for lack of room";
  if (!target.before) inquiry.untried = "a crash in a second save, which it never made";
  if (target.is_named)
    inquiry.untried = "falling back to an earlier save, as --resume-with names one";
  for (size_t index = 0; index < crashes.size(); ++index) {
    const auto is_as_good = [&](const auto& each) {
      return !each.first->snapshots->could_tell_apart(each.second, crashes[index].disks);
    };
    if (std::ranges::any_of(tried, is_as_good)) continue;
    if (tried.size() == kMostCrashes + 2) {
      inquiry.untried = fmt::format("the last {} inside a save",
                                    counted(static_cast<int64_t>(crashes.size() - index), "point"));
      break;
    }
    Restart crashed = restarts.from_crash(save, index);
    tried.emplace_back(crashed.run, crashes[index].disks);
    keep_new_lapses(crashed, target);
    const std::string harm = harm_to(crashed, target);
    if (harm.empty()) continue;
    if (crashed.continuity.course == Continuity::kIsAfresh && !crashed.has_broken_down())
      crashed.continuity.lapses.clear();
    Restart named = crashed;
    named.continuity.from = target.after.continuity.from;
    std::string story = named.story("that crash");
    story.erase(0, story.find_first_not_of('\n'));
    story[0] = static_cast<char>(std::toupper(story[0]));
    return {crashed.failure(
        trial,
        fmt::format("if the job dies {}, in the save after step {}, {}\n{}\n{}\n{}",
                    crash_in_words(crashes[index]), target.after.continuity.from, harm, story,
                    kMendSave,
                    trial.scope.contract.hint("that risk is meant", "saves", "in-place")),
        "")};
  }
  return inquiry;
}

}  // namespace

ScriptProperty saves_safely() {
  return inquiring<catching<inquire_saves>>({kSavesSafely,
                                             "After a crash inside a save, a restart goes on from "
                                             "that checkpoint or from an earlier one.",
                                             {"saves"}},
                                            [](History& history) {
                                              history.keep<Checkpoints>();
                                              history.keep<Rounds>();
                                            });
}

}  // namespace rankcheck::properties::script
