#include <fmt/format.h>
#include <rankcheck/properties/script/mishaps/strikes.h>
#include <rankcheck/properties/script/passes.h>
#include <rankcheck/properties/script/probes.h>
#include <rankcheck/properties/script/replicas.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr const char* kAlone = "the same data on one process";
constexpr const char* kAtOnce = "the same event on all ranks at once";

const Run* clean_run(const Trial& trial) {
  for (size_t index = 0; index < trial.observation.size(); ++index) {
    const Run& run = trial.observation[index];
    if (trial.jobs[index].role == Role::kCase && History::of(run).c.event == 0) return &run;
  }
  return nullptr;
}

std::optional<Profile> profile_in(const Trial& trial) {
  if (const Profile* known = known_profile(trial)) return *known;
  const Run* run = clean_run(trial);
  if (run == nullptr || ending_of(*run).state != Outcome::kHolds || !History::of(*run).has_group)
    return std::nullopt;
  return Profile::of(*run);
}

ScriptCase second_of(const ScriptCase& c) {
  return {c.world, c.nodes, c.rng_seed, c.hash_seed, {}, c.also, 0, c.rank, c.step + 1};
}

Job job_with(const Trial& trial, const ScriptCase& c, Interventions interventions,
             const char* purpose) {
  Job job = job_of(c, trial.scope, purpose);
  job.question = *purpose != 0 ? purpose : "the event " + mishap(c.event).name;
  if (*purpose != 0) job.role = Role::kProbe;
  if (!job.launch) return job;
  job.launch->interventions = std::move(interventions);
  if (c.world == 1)
    std::ranges::copy(trial.scope.one_process_with, std::back_inserter(job.launch->arguments));
  return job;
}

// One run with an event, and what counts against the script there.
class Struck {
 public:
  Struck(const Trial& trial, const Run& run)
      : trial_(trial),
        run_(run),
        history_(History::of(run)),
        c_(history_.c),
        habits_(history_.get<Habits>()),
        profile_(c_.event != 0 ? profile_in(trial) : std::nullopt) {}

  bool has_fired() const { return c_.event == 0 || !run_.fired.empty(); }
  bool has_new_lines() const { return !detour(c_.rank).empty(); }

  // Why the run says nothing; empty if it does.
  std::string trouble() const {
    const std::string what =
        c_.event == 0 ? counted(c_.world, "rank") : "the event " + mishap(c_.event).name;
    if (run_.out_of_memory) return what + ", which did not fit in memory";
    if (!run_.obstacles.empty() && !has_ended_job())
      return what + ", after which rankcheck had to deny it something";
    if (run_.culprit && Learnt::in(trial_.scope).has_shown_race)
      return what + ", where the race on a file may have struck instead";
    if (c_.event == 0 && run_.culprit && has_ended_job())
      return what + ", on which it " + how_it_broke(run_);
    return "";
  }

  Jobs probes() const {
    if (!profile_ || !has_fired()) return {};
    const Mishap& own = mishap(c_.event);
    if (is_data() && (has_error() || has_diverged()) && can_run_alone(trial_.scope) &&
        probe(kAlone) == nullptr) {
      ScriptCase alone = c_;
      alone.world = alone.nodes = 1;
      alone.rank = 0;
      if (Interventions same = own.strike_alone(c_, *profile_, habits_); !same.empty())
        return {job_with(trial_, alone, std::move(same), kAlone)};
    }
    if (own.strike_at_once != nullptr && has_ended_job() && saves_in(run_) == 0 &&
        probe(kAtOnce) == nullptr)
      return {job_with(trial_, c_, own.strike_at_once(c_, *profile_), kAtOnce)};
    return {};
  }

  Outcome completion() const {
    Outcome ending = ending_of(run_);
    if (ending.state != Outcome::kBroken) return ending;
    if (has_error() ? is_owed_to_ranks() || is_unused_weight() : !has_ended_job())
      return told(std::move(ending));
    const Run* at_once = probe(kAtOnce);
    if (at_once == nullptr || saves_in(*at_once) == 0) return Outcome::holds();
    return {Outcome::kWarns,
            "A checkpoint is lost if a signal reaches one rank a step before the others.\nThe job "
            "then ends with no save, "
            "which it makes if all get the signal at once.\n" +
                mishap(c_.event).advice};
  }

  Outcome agreement() const {
    const auto& replicas = history_.get<Replicas>();
    const auto& clean = Learnt::in(trial_.scope).profiles;
    const bool is_steady = profile_ ? profile_->has_steady_replicas
                                    : history_.terms.replicas != ScriptTerms::kNone &&
                                          (clean.empty() || clean[0]->has_steady_replicas);
    if (!is_steady || ending_of(run_).state != Outcome::kHolds) return {};
    if (replicas.drift) return told(drifted(*replicas.drift, trial_));
    return replicas.replicated.empty() ? Outcome() : Outcome::holds();
  }

  Outcome finiteness() const {
    if (!is_data() || !profile_ || !profile_->is_finite) return {};
    if (!has_diverged()) return Outcome::holds();
    if (!is_owed_to_ranks()) return {};
    const auto first =
        std::ranges::find_if_not(habits_.ranks, &std::string::empty, &Habits::Rank::not_finite);
    return told(Outcome::broken(first->not_finite +
                                "\nOn one process all weights stay finite with the same data."));
  }

 private:
  const Run* probe(const char* purpose) const { return run_of(trial_, {.purpose = purpose}); }
  bool is_data() const {
    return c_.event != 0 && c_.also == 0 && mishap(c_.event).strike_alone != nullptr;
  }

  static bool has_diverged(const Run& run) {
    return !std::ranges::all_of(History::of(run).get<Habits>().ranks, &std::string::empty,
                                &Habits::Rank::not_finite);
  }
  bool has_diverged() const { return has_diverged(run_) && profile_ && profile_->is_finite; }

  static int64_t saves_in(const Run& run) {
    return std::ranges::max(History::of(run).get<Habits>().ranks, {},
                            &Habits::Rank::saves_since_detour)
        .saves_since_detour;
  }

  // An error that all ranks raise themselves is a refusal of such data.
  bool has_error() const {
    const bool is_refused = run_.culprit && run_.ranks[*run_.culprit].deliberate &&
                            std::ranges::count(run_.ranks, run_.ranks[*run_.culprit].where,
                                               &RankRecord::where) == c_.world;
    return is_data() && run_.culprit && !is_refused && has_ended_job();
  }

  bool is_owed_to_ranks() const {
    const Run* alone = probe(kAlone);
    return alone != nullptr && !alone->fired.empty() && how_it_broke(*alone).empty() &&
           !has_diverged(*alone);
  }

  // DDP raises in the next forward of a rank that has left a weight out, while the others still
  // wait for that weight's gradient. One process with that batch among others would not.
  bool is_unused_weight() const {
    return probe(kAlone) == nullptr && mishap(c_.event).has_moment && run_.any(Ending::kWaiting) &&
           history_.steps(static_cast<int>(c_.rank)) >= c_.step;
  }

  // A rank that raises or exits has its launcher end the others. One that only comes to the end of
  // its script leaves them waiting, unless they are being stopped too.
  bool has_ended_job() const {
    if (run_.expired) return false;
    if (run_.command) return run_.command->ending != Ending::kHung;
    const bool is_stopped = (c_.event != 0 && mishap(c_.event).strike_at_once != nullptr) ||
                            (c_.also != 0 && mishap(c_.also).strike_at_once != nullptr);
    bool is_any_done = false;
    bool has_any_left = false;
    for (int rank = 0; rank < c_.world; ++rank) {
      if (run_.ranks[rank].ending != Ending::kReturned || run_.was_cut) continue;
      const bool is_early = profile_ && (history_.steps(rank) + 1 < profile_->steps[rank] ||
                                         history_.steps(rank) <= c_.step);
      const bool has_left =
          is_stopped || (!history_.endings[rank].has_come_to_end && is_early && !is_data());
      (has_left ? has_any_left : is_any_done) = true;
    }
    if (!run_.culprit)
      return has_any_left && (!run_.mismatch || run_.mismatch->sort == Mismatch::kAbsent);
    // Real ranks raise or abort where their calls do not meet.
    const RankRecord& culprit = run_.ranks[*run_.culprit];
    return history_.has_order || culprit.deliberate || has_any_left ||
           !(is_any_done || culprit.error == "SIGABRT");
  }

  // The first line since the event that no rank ran without it.
  std::string detour(int64_t rank) const {
    if (!profile_ || !mishap(c_.event).has_moment) return "";
    const Names& lines = habits_.ranks[rank].detours;
    const auto found = std::ranges::find_if(
        lines, [&](const std::string& line) { return !profile_->lines_run.contains(line); });
    return found == lines.end() ? "" : *found;
  }

  std::string story() const {
    if (!profile_) return "";
    std::string words = mishap(c_.event).story(c_, *profile_, habits_);
    if (c_.also != 0) words += ", and " + mishap(c_.also).story(second_of(c_), *profile_, habits_);
    return words;
  }

  std::string what_followed() const {
    const std::string line = detour(c_.rank);
    std::string words = line.empty() ? "" : ", so it went on at " + line;
    for (int64_t rank = 0; rank < c_.world; ++rank) {
      const RankRecord& other = run_.ranks[rank];
      const bool waits = other.ending == Ending::kWaiting || other.ending == Ending::kHung;
      if (!waits || (rank == c_.rank && !line.empty()) || other.where.empty()) continue;
      return fmt::format("{}{} rank {} waited at {}", words, line.empty() ? ", and then" : " while",
                         rank, other.where);
    }
    return words;
  }

  Outcome told(Outcome outcome) const {
    if (c_.event == 0) return outcome;
    const std::string uneven =
        run_.mismatch && !mishap(c_.event).has_moment ? history_.get<Passes>().uneven() : "";
    outcome.message = fmt::format("{}{}\n{}\n{}{}", story(), what_followed(), outcome.message,
                                  uneven.empty() ? "" : uneven + '\n', mishap(c_.event).advice);
    // Where the ranks part is chance, so that must not tell two faults of one event apart.
    outcome.tag = mishap(c_.event).name;
    return outcome;
  }

  const Trial& trial_;
  const Run& run_;
  const History& history_;
  const ScriptCase& c_;
  const Habits& habits_;
  std::optional<Profile> profile_;
};

}  // namespace

bool is_lenient(const Trial& trial) { return trial.c.as<ScriptCase>().is_lenient; }

const Profile* known_profile(const Trial& trial) {
  const Json clean = trial.c.as<ScriptCase>().without_event().write();
  for (const auto& each : Learnt::in(trial.scope).profiles) {
    if (each->c.write() == clean) return each.get();
  }
  return nullptr;
}

const Run* struck_run(const Trial& trial) {
  const Run* last = trial.last(Role::kCase);
  return last != nullptr && (History::of(*last).c.event != 0 || is_lenient(trial)) ? last : nullptr;
}

Jobs next_event_jobs(const Trial& trial) {
  const auto& c = trial.c.as<ScriptCase>();
  if (c.event == 0) return {};
  if (const Run* run = struck_run(trial)) return Struck(trial, *run).probes();
  const std::optional<Profile> profile = profile_in(trial);
  if (!profile) return {};
  Interventions all = mishap(c.event).strike(c, *profile);
  if (c.also != 0)
    std::ranges::move(mishap(c.also).strike(second_of(c), *profile), std::back_inserter(all));
  return {job_with(trial, c, std::move(all), "")};
}

void judge_strike(const Trial& trial, const Names& properties, std::vector<Outcome>& outcomes) {
  const Struck struck(trial, *struck_run(trial));
  if (std::string trouble = struck.trouble(); !trouble.empty()) {
    outcomes[0] = Outcome::inapplicable(std::move(trouble));
    return;
  }
  if (!struck.has_fired()) return;
  outcomes[0] = struck.completion();
  for (auto [name, outcome] :
       {std::pair("replicas-agree", struck.agreement()), {"finite", struck.finiteness()}}) {
    Outcome& own = outcomes[index_of(properties, name)];
    if (own.state == Outcome::kSkipped ||
        (outcome.state == Outcome::kBroken && own.state != Outcome::kBroken)) {
      if (outcome.state != Outcome::kSkipped) own = std::move(outcome);
    }
  }
}

Declarations unfired_in(const Trial& trial) {
  const Run& run = *struck_run(trial);
  const int64_t event = History::of(run).c.event;
  if (Struck(trial, run).has_fired()) return {};
  return {{mishap(event).name, ""}};
}

void learn_of_events(const Trial& trial, const std::vector<Outcome>& outcomes, Learnt& learnt) {
  if (const Run* run = struck_run(trial)) {
    const Struck struck(trial, *run);
    const ScriptCase& c = History::of(*run).c;
    learnt.strikes.push_back(std::make_shared<Strike>(Strike{
        c, struck.has_fired(), std::ranges::count(outcomes, Outcome::kBroken, &Outcome::state) > 0,
        struck.has_new_lines(),
        History::of(*run).get<Habits>().ranks[c.rank].chosen.value_or(BatchChosen()).traits,
        struck.trouble()}));
  }
  if (known_profile(trial) != nullptr || is_lenient(trial)) return;
  if (std::optional<Profile> profile = profile_in(trial))
    learnt.profiles.push_back(std::make_shared<Profile>(*std::move(profile)));
}

}  // namespace rankcheck::properties::script
