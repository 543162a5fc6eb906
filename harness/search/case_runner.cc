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

std::string in_brief(const CaseResult& failing, const Kind& kind) {
  const size_t property = failing.failure()->property;
  const std::string& message = failing.outcomes[property].message;
  size_t end = message.find('\n');
  if (property == 0 && end != std::string::npos) end = message.find('\n', end + 1);
  std::string brief = excerpt(message.substr(0, end), 240);
  if (const size_t at = brief.find('\n'); at != std::string::npos) brief.replace(at, 1, ": ");
  return fmt::format("{}: {}", all_properties(kind)[property].name, brief);
}

CaseRunner::CaseRunner(const Kind& kind, Ranks& ranks, Scope scope, double timeout)
    : kind_(kind),
      scope_(std::move(scope)),
      timeout_(timeout),
      property_count_(1 + kind.properties().size()),
      ranks_(ranks) {
  require_world(scope_, ranks_);
  scope_.subject = ranks_.description();
  kind_.settle(scope_);
  require_world(scope_, ranks_);
  rescope();
}

void CaseRunner::rescope() {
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
  result.jobs = kind_.jobs(result.c, scope_);
  result.outcomes.resize(property_count_);
  return result;
}

void CaseRunner::note_lines(const Run& run) {
  // A script's rank that never ended has not said which lines it ran.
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

void CaseRunner::observe(CaseResult& result, const RunOptions& options) {
  run_jobs(result, options);
  if (result.outcomes[0].state != Outcome::kHolds) return;
  std::vector<Job> closer = kind_.closer_look(result.trial(scope_));
  if (closer.empty()) return;
  result.jobs = std::move(closer);
  result.observation.clear();
  run_jobs(result, options);
}

void CaseRunner::run_jobs(CaseResult& result, const RunOptions& options) {
  Outcome& completed = result.outcomes[0];
  std::vector<std::optional<Run>> ahead = std::exchange(result.ahead, {});
  ahead.resize(result.jobs.size());
  for (const Job& job : result.jobs) {
    if (result.mode != Mode::kSim && std::ssize(job.tasks) > ranks_.world_limit(Mode::kReal)) {
      completed = {
          Outcome::kUnknown,
          fmt::format("the case needs real processes, whose limit is {} ranks", kMaxRealWorld)};
      return;
    }
    RunOptions patient = options;
    patient.on_step = on_step;
    // A job that follows another on the same ranks is meant to find what that left.
    const Job* before = &job == result.jobs.data() ? nullptr : &job - 1;
    if (before != nullptr && before->tasks.size() == job.tasks.size() &&
        before->hash_seeds == job.hash_seeds && before->grouped == job.grouped)
      patient.fresh = false;
    patient.timeout *= static_cast<double>(job.patience);
    std::optional<Run>& done = ahead[&job - result.jobs.data()];
    Run run = done ? *std::move(done) : ranks_.run(job, result.mode, patient);
    note_lines(run);
    if (distrusted_.contains(run.refusal)) run.unmodelled = "a call that another Gloo refuses";
    if (!run.unmodelled.empty()) {
      result.mode = Mode::kReal;
      result.unmodelled = run.unmodelled;
      result.observation.clear();
      completed = {};
      return run_jobs(result, options);
    }
    Completion completion = completes(job, run);
    if (result.observation.empty() || completion.outcome.state != Outcome::kHolds) {
      result.breakdown = completion.breakdown;
      completed = std::move(completion.outcome);
    }
    result.observation.push_back(std::move(run));
    if (completed.state != Outcome::kHolds && !job.launch) return;
  }
}

void CaseRunner::judge(CaseResult& result) {
  const Trial trial = result.trial(scope_);
  const Outcome::State completed = result.outcomes[0].state;
  if (completed != Outcome::kHolds && (completed != Outcome::kBroken || !kind_.runs_scripts()))
    return;
  std::ranges::move(kind_.judge(trial), result.outcomes.begin() + 1);
  kind_.reconsider(trial, result.outcomes);
  if (result.outcomes[0].state == Outcome::kSkipped)
    result.breakdown = result.failure() ? Breakdown::kNone : Breakdown::kRefused;
  if (result.mode != Mode::kSim && result.failure()) {
    ranks_.retire(result.c.world);
  }
}

void CaseRunner::finish(CaseResult& result, const RunOptions& options) {
  observe(result, options);
  judge(result);
}

CaseResult CaseRunner::run(const Case& c, Mode mode, const RunOptions& options) {
  CaseResult result = prepare(c, mode);
  finish(result, options);
  return result;
}

}  // namespace rankcheck::harness
