#include <fmt/format.h>
#include <rankcheck/harness/search/launched.h>

namespace rankcheck::harness {

int64_t launched_world(const Ranks& ranks, const CheckOptions& options, bool replaying) {
  const int64_t world = ranks.launched().at("world");
  if (options.fixed.value("world", Json(world)) != world) {
    throw UsageError(fmt::format("--fix world={} contradicts the launcher, which started {}",
                                 to_text(options.fixed["world"]), counted(world, "rank")));
  }
  for (const Json& saved : options.first) {
    if (!replaying || saved.at("world") <= world) continue;
    throw UsageError(fmt::format("the saved case needs {} ranks, and the launcher started {}",
                                 to_text(saved["world"]), world));
  }
  return world;
}

AllRanks::AllRanks(CaseRunner& runner) {
  if (!is_launched(runner.ranks()) || runner.scope().fixed.contains("world")) return;
  pinned_ = &runner.scope().fixed;
  (*pinned_)["world"] = runner.ranks().launched().at("world");
}

AllRanks::~AllRanks() {
  if (pinned_ != nullptr) pinned_->erase("world");
}

bool explain_on_sim(CaseRunner& runner, Triage& triage, const CaseResult& failing, int64_t number) {
  if (runner.kind().brings_backend) return false;
  CaseResult simulated = runner.run(failing.c, Mode::kSim);
  const auto failure = simulated.failure();
  if (!failure || simulated.mode != Mode::kSim) return false;
  // A subject that needs its device or its backend raises on sim, for a reason of no interest.
  const Run& run = simulated.shown();
  if (run.culprit && run.refusal.empty() && failure != failing.failure()) return false;
  triage.consider(std::move(simulated), number);
  return std::ranges::any_of(triage.faults(),
                             [](const Fault& fault) { return fault.certain && !fault.flaky; });
}

}  // namespace rankcheck::harness
