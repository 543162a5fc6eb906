#include <fmt/format.h>
#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/completes.h>

namespace rankcheck::harness {

std::optional<Signature> CaseResult::failure() const {
  const auto broken = std::ranges::find(outcomes, Outcome::kBroken, &Outcome::state);
  if (broken == outcomes.end()) return std::nullopt;
  return Signature{static_cast<size_t>(broken - outcomes.begin()), broken->tag};
}

CaseRunner::CaseRunner(const Kind& kind, Ranks& ranks, Scope scope, double timeout)
    : kind_(kind),
      scope_(std::move(scope)),
      timeout_(timeout),
      property_count_(1 + kind.properties().size()),
      ranks_(ranks) {
  const int64_t world = scope_.pinned("world", scope_.max_world);
  if (world < 1 || world > ranks_.world_limit(Mode::kSim)) {
    throw UsageError(
        fmt::format("a world of {} is outside the limits for this subject, 1 to {} ranks", world,
                    ranks_.world_limit(Mode::kSim)));
  }
  scope_.subject = ranks_.description();
  kind_.settle(scope_);
}

std::optional<Json> CaseRunner::admit(Json data, std::string* reason) const {
  std::string why;
  try {
    if (!scope_.fixed.empty()) data.update(scope_.fixed);
    data = kind_.read(data);
    why =
        data["world"] > ranks_.world_limit(Mode::kSim)
            ? fmt::format("the limit for this subject is {} ranks", ranks_.world_limit(Mode::kSim))
            : kind_.outside(data, scope_);
  } catch (const UsageError& error) {
    why = error.what();
  }
  if (why.empty()) return data;
  if (reason != nullptr) *reason = why;
  return std::nullopt;
}

CaseResult CaseRunner::prepare(Json data, Mode mode) const {
  CaseResult result{std::move(data), mode};
  result.jobs = kind_.jobs(result.data, scope_);
  result.outcomes.resize(property_count_);
  return result;
}

void CaseRunner::observe(CaseResult& result, const RunOptions& options) {
  Outcome& completed = result.outcomes[0];
  for (const Job& job : result.jobs) {
    if (result.mode != Mode::kSim && std::ssize(job.tasks) > ranks_.world_limit(Mode::kReal)) {
      completed = {
          Outcome::kUnknown,
          fmt::format("the case needs real processes, whose limit is {} ranks", kMaxRealWorld)};
      return;
    }
    RunOptions patient = options;
    patient.timeout *= static_cast<double>(job.patience);
    Run run = ranks_.run(job, result.mode, patient);
    if (distrusted_.contains(run.refusal)) run.unmodelled = "a call that another Gloo refuses";
    if (!run.unmodelled.empty()) {
      result.mode = Mode::kReal;
      result.unmodelled = run.unmodelled;
      result.observation.clear();
      return observe(result, options);
    }
    Completion completion = completes(job, run);
    result.breakdown = completion.breakdown;
    completed = std::move(completion.outcome);
    result.observation.push_back(std::move(run));
    if (completed.state == Outcome::kBroken) return;
  }
}

void CaseRunner::judge(CaseResult& result) {
  if (result.failure() || result.observation.size() < result.jobs.size()) return;
  std::ranges::move(kind_.judge({scope_, result.data, result.jobs, result.observation}),
                    result.outcomes.begin() + 1);
  if (result.mode != Mode::kSim && result.failure()) {
    ranks_.retire(result.data["world"]);
  }
}

CaseResult CaseRunner::run(const Json& data, Mode mode, const RunOptions& options) {
  CaseResult result = prepare(data, mode);
  observe(result, options);
  judge(result);
  return result;
}

}  // namespace rankcheck::harness
