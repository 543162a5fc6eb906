#include <fmt/format.h>
#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/completes.h>

namespace rankcheck::harness {
namespace {

void require_world(const Scope& scope, const Ranks& ranks) {
  const int64_t world = scope.pinned("world", scope.max_world);
  if (world >= 1 && world <= ranks.world_limit(Mode::kSim)) return;
  throw UsageError(
      fmt::format("a world of {} is outside the limits for this subject, 1 to {} ranks", world,
                  ranks.world_limit(Mode::kSim)));
}

}  // namespace

std::optional<Signature> CaseResult::failure() const {
  const auto broken = std::ranges::find(outcomes, Outcome::kBroken, &Outcome::state);
  if (broken == outcomes.end()) return std::nullopt;
  return Signature{static_cast<size_t>(broken - outcomes.begin()), broken->tag};
}

const Run& CaseResult::shown() const {
  const auto signature = failure();
  if (const auto run = signature ? outcomes[signature->property].run : std::nullopt)
    return observation.at(*run);
  size_t index = observation.size() - 1;
  while (index > 0 && jobs[index].role == Role::kProbe) --index;
  return observation[index];
}

std::string in_brief(const CaseResult& failing, const Kind& kind) {
  const size_t property = failing.failure()->property;
  const std::string& message = failing.outcomes[property].message;
  size_t end = message.find('\n');
  if (property == 0 && end != std::string::npos) end = message.find('\n', end + 1);
  std::string brief = excerpt(message.substr(0, end), 240);
  if (const size_t at = brief.find('\n'); at != std::string::npos) {
    const bool is_advice = brief.ends_with('.') && brief.find(':', at) == std::string::npos;
    brief.replace(at, 1, is_advice ? ". " : ": ");
  }
  return fmt::format("{}: {}", kind.properties[property].name, brief);
}

CaseRunner::CaseRunner(const Kind& kind, Ranks& ranks, Scope scope, double timeout)
    : kind_(kind), scope_(std::move(scope)), timeout_(timeout), ranks_(ranks) {
  require_world(scope_, ranks_);
  scope_.subject = ranks_.description();
  scope_.subject["name"] = ranks_.subject_name();
  kind_.settle(scope_);
  require_world(scope_, ranks_);
  rescope();
}

void CaseRunner::rescope() {
  scope_.unchecked = scope_.contract.list(kUnchecked);
  scope_.terms = kind_.terms(scope_);
  space_ = kind_.space(scope_);
}

std::string CaseRunner::outside(const Case& c) const {
  const int64_t limit = ranks_.world_limit(Mode::kSim);
  if (c.world > limit) return fmt::format("the limit for this subject is {} ranks", limit);
  const std::string why = space_.outside(c.typed);
  return why.empty() ? kind_.outside(c, scope_) : why;
}

// A pin is either a value of one of the space's fields, which a generated case has already, or any
// part of the case's JSON, such as rows=[1,2].
Case CaseRunner::with_pins(Json data) const {
  std::vector<std::pair<const Field*, int64_t>> values;
  for (const auto& [name, pin] : scope_.fixed.items()) {
    const Field* field = space_.find(name);
    if (const auto value = field != nullptr ? field->value_named(pin) : std::nullopt) {
      values.emplace_back(field, *value);
      // So that the kind can say what is wrong with a number.
      if (field->is_choice() || !data.contains(name)) continue;
    }
    data[name] = pin;
  }
  Case c = kind_.read(data);
  for (const auto& [field, value] : values) {
    if (field->get(c.typed) == value) continue;
    throw UsageError(
        fmt::format("the other fields rule out {}={}", field->name, field->name_of(value)));
  }
  return c;
}

std::optional<Case> CaseRunner::admit(Json data, std::string* reason) const {
  std::string why;
  try {
    Case c = with_pins(std::move(data));
    why = outside(c);
    if (why.empty()) return c;
  } catch (const UsageError& error) {
    why = error.what();
  }
  if (reason != nullptr) *reason = why;
  return std::nullopt;
}

CaseResult CaseRunner::prepare(Case c, Mode mode) const {
  CaseResult result{std::move(c), mode};
  result.jobs = kind_.next_jobs(result.trial(scope_));
  result.outcomes.resize(kind_.properties.size());
  return result;
}

void CaseRunner::note_lines(const Run& run) {
  // A launched rank that never ended has not said which lines it ran.
  const auto is_silent = [](const RankRecord& rank) { return rank.trail && rank.lines.is_null(); };
  if (std::ranges::any_of(run.ranks, is_silent)) return;
  for (const RankRecord& rank : run.ranks) {
    for (const auto& [state, files] : rank.lines.items()) {
      for (const auto& [file, numbers] : files.items()) {
        for (const int64_t number : numbers) lines_[{file, number}] |= state == "ran";
      }
    }
  }
}

// A fault is repeated on fresh processes, and must not seem to be gone for lack of time.
Run CaseRunner::run_if_in_time(const Job& job, Mode mode, const RunOptions& options) {
  const bool may_be_left_out = job.is_optional && budget != nullptr && !options.fresh;
  try {
    if (!may_be_left_out || budget->has_room()) {
      const auto start = Clock::now();
      Run run = ranks_.run(job, mode, options);
      if (budget != nullptr) budget->note(run, seconds_since(start));
      return run;
    }
  } catch (const Interrupted& interrupted) {
    if (!may_be_left_out || !interrupted.is_out_of_time) throw;
  }
  return {.watcher = job.launch ? job.launch->watch(mode) : nullptr};
}

// False if the trial must end here.
bool CaseRunner::run_next_job(CaseResult& result, RunOptions options) {
  const size_t index = result.observation.size();
  const Job& job = result.jobs[index];
  Outcome& completed = result.outcomes[0];
  if (result.mode != Mode::kSim && std::ssize(job.tasks) > ranks_.world_limit(Mode::kReal)) {
    completed = {
        Outcome::kUnknown,
        fmt::format("the case needs real processes, whose limit is {} ranks", kMaxRealWorld)};
    return false;
  }
  if (on_step) options.on_step = [&](int64_t step) { on_step(job, step); };
  if (budget != nullptr) budget->limit(options);
  options.on_reload = on_reload;
  options.timeout *= static_cast<double>(job.patience);
  if (job.is_aside) {
    Run run = run_if_in_time(job, result.mode, options);
    result.observation.push_back({.ranks = std::move(run.ranks),
                                  .culprit = run.culprit,
                                  .watcher = std::move(run.watcher),
                                  .fired = std::move(run.fired),
                                  .was_cut = run.was_cut});
    return true;
  }
  // A job that follows another on the same ranks is meant to find what that left.
  const Job* before = index > 0 ? &result.jobs[index - 1] : nullptr;
  if (before != nullptr && !job.launch && before->tasks.size() == job.tasks.size() &&
      before->hash_seeds == job.hash_seeds && before->grouped == job.grouped)
    options.fresh = false;
  result.ahead.resize(result.jobs.size());
  std::optional<Run> done = std::exchange(result.ahead[index], {});
  Run run = done ? *std::move(done) : run_if_in_time(job, result.mode, options);
  note_lines(run);
  if (distrusted_.contains(run.refusal)) run.unmodelled = "a call that another Gloo refuses";
  if (!run.unmodelled.empty()) {
    result = prepare(std::move(result.c), Mode::kReal);
    result.unmodelled = run.unmodelled;
    return true;
  }
  if (job.role != Role::kProbe && completed.state != Outcome::kBroken) {
    Completion completion = completes(job, run);
    result.breakdown = completion.breakdown;
    completed = std::move(completion.outcome);
  }
  result.observation.push_back(std::move(run));
  return job.role == Role::kProbe || completed.state == Outcome::kHolds ||
         (completed.state == Outcome::kBroken && kind_.judges_breakdowns);
}

void CaseRunner::finish(CaseResult& result, const RunOptions& options) {
  if (observe(result, options)) judge(result);
}

// False if the trial has ended so that there is nothing to judge.
bool CaseRunner::observe(CaseResult& result, const RunOptions& options) {
  while (result.observation.size() < result.jobs.size()) {
    if (!run_next_job(result, options)) return false;
    if (result.observation.size() == result.jobs.size())
      std::ranges::move(kind_.next_jobs(result.trial(scope_)), std::back_inserter(result.jobs));
  }
  return true;
}

void CaseRunner::study(Mode mode) {
  CaseResult result = prepare({}, mode);
  observe(result, usual());
  kind_.learn(result.trial(scope_), result.outcomes, scope_);
  rescope();
}

void CaseRunner::judge(CaseResult& result) {
  const Trial trial = result.trial(scope_);
  std::vector<Outcome>& outcomes = result.outcomes;
  std::ranges::move(kind_.judge(trial), outcomes.begin() + 1);
  kind_.reconsider(trial, outcomes);
  // What a property makes of a run that we saw only in part is neither a pass nor a fault.
  for (const Run& run : result.observation) {
    for (const auto& [topic, cause] : run.blind) {
      for (size_t index = 0; index < outcomes.size(); ++index) {
        if (topic == kWholeRun || contains(kind_.properties[index].needs, topic))
          outcomes[index] = blinded(cause);
      }
    }
  }
  leave_out_unchecked(result);
  if (result.failure() && result.mode != Mode::kSim) ranks_.retire(result.c.world);
}

CaseResult CaseRunner::focus(CaseResult result, size_t property) {
  if (property == 0) return result;
  scope_.unchecked = kind_.property_names();
  std::erase(scope_.unchecked, kind_.properties[property].name);
  if (result.outcomes[0].state != Outcome::kBroken) std::erase(scope_.unchecked, kCompletes);
  if (result.asked) result.c = *std::exchange(result.asked, {});
  leave_out_unchecked(result);
  return result;
}

void CaseRunner::leave_out_unchecked(CaseResult& result) const {
  std::vector<Outcome>& outcomes = result.outcomes;
  for (size_t index = 0; index < outcomes.size(); ++index) {
    if (!contains(scope_.unchecked, kind_.properties[index].name)) continue;
    outcomes[index] =
        Outcome::inapplicable("the contract lists it as unchecked; take it off to check it");
  }
  if (outcomes[0].state != Outcome::kBroken) {
    const bool is_refused = outcomes[0].state == Outcome::kSkipped && !outcomes[0].message.empty();
    result.breakdown = is_refused ? Breakdown::kRefused : Breakdown::kNone;
  }
  const auto failure = result.failure();
  if (!failure) return;
  if (const Json& direct = outcomes[failure->property].direct_case; !direct.is_null())
    result.asked = std::exchange(result.c, kind_.read(direct));
}

CaseResult CaseRunner::run(const Case& c, Mode mode, const RunOptions& options) {
  CaseResult result = prepare(c, mode);
  finish(result, options);
  return result;
}

}  // namespace rankcheck::harness
