#include <ATen/core/LegacyTypeDispatch.h>
#include <fmt/format.h>
#include <rankcheck/harness/search/completes.h>
#include <rankcheck/harness/search/examiner.h>

namespace rankcheck::harness {

// Nothing here needs autograd, and its bookkeeping costs more than the arithmetic.
using NoAutograd = at::AutoDispatchBelowADInplaceOrView;

std::optional<Signature> Examined::failure() const {
  const auto broken = std::ranges::find(outcomes, Outcome::kBroken, &Outcome::state);
  if (broken == outcomes.end()) return std::nullopt;
  return Signature{static_cast<size_t>(broken - outcomes.begin()), broken->tag};
}

Examiner::Examiner(const Kind& kind, const Subject& subject, Scope scope, double timeout)
    : kind_(kind),
      scope_(std::move(scope)),
      timeout_(timeout),
      property_count_(1 + kind.properties().size()),
      runner_(subject, kind.driver(), timeout) {
  const int64_t world = scope_.pinned("world", scope_.max_world);
  if (world < 1 || world > runner_.world_limit()) {
    throw UsageError(
        fmt::format("a world of {} is outside the limits for this subject, 1 to {} ranks", world,
                    runner_.world_limit()));
  }
  scope_.subject = runner_.description();
  kind_.settle(scope_);
}

std::optional<Json> Examiner::admit(Json data, std::string* reason) const {
  std::string why;
  try {
    if (!scope_.fixed.empty()) data.update(scope_.fixed);
    data = kind_.read(data);
    why = data["world"] > runner_.world_limit()
              ? fmt::format("the limit for this subject is {} ranks", runner_.world_limit())
              : kind_.outside(data, scope_);
  } catch (const UsageError& error) {
    why = error.what();
  }
  if (why.empty()) return data;
  if (reason != nullptr) *reason = why;
  return std::nullopt;
}

Examined Examiner::prepare(Json data, Group group) const {
  const NoAutograd guard;
  Examined examined{std::move(data), group};
  examined.jobs = kind_.jobs(examined.data, scope_);
  examined.outcomes.resize(property_count_);
  return examined;
}

void Examiner::observe(Examined& examined, const RunOptions& options) {
  const NoAutograd guard;
  Outcome& completed = examined.outcomes[0];
  for (const Job& job : examined.jobs) {
    if (examined.group != Group::kSim && std::ssize(job.tasks) > runner_.real_limit()) {
      completed = {
          Outcome::kUnknown,
          fmt::format("the case needs real processes, whose limit is {} ranks", kMaxRealWorld)};
      return;
    }
    RunOptions patient = options;
    patient.timeout *= static_cast<double>(job.patience);
    Run run = runner_.run(job, examined.group, patient);
    if (distrusted_.contains(run.refusal)) run.unmodelled = "a call that another Gloo refuses";
    if (!run.unmodelled.empty()) {
      examined.group = Group::kGloo;
      examined.unmodelled = run.unmodelled;
      examined.observation.clear();
      return observe(examined, options);
    }
    completed = completes(job, run);
    examined.observation.push_back(std::move(run));
    if (completed.state == Outcome::kBroken) return;
  }
}

void Examiner::judge(Examined& examined) {
  if (examined.failure() || examined.observation.size() < examined.jobs.size()) return;
  const NoAutograd guard;
  std::ranges::move(kind_.judge({scope_, examined.data, examined.jobs, examined.observation}),
                    examined.outcomes.begin() + 1);
  if (examined.group != Group::kSim && examined.failure()) {
    runner_.retire(examined.group, examined.data["world"]);
  }
}

Examined Examiner::examine(const Json& data, Group group, const RunOptions& options) {
  Examined examined = prepare(data, group);
  observe(examined, options);
  judge(examined);
  return examined;
}

}  // namespace rankcheck::harness
