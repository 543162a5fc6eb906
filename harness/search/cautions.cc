#include <fmt/format.h>
#include <rankcheck/harness/search/cautions.h>
#include <rankcheck/harness/sim/rules.h>

namespace rankcheck::harness {
namespace {

Cautions cautions_in(const CaseResult& result) {
  Cautions all;
  for (const Run& run : result.observation) all.insert(run.cautions.begin(), run.cautions.end());
  return all;
}

}  // namespace

void NcclWarnings::add(const CaseResult& result) {
  if (result.failure()) return;
  for (const auto& [id, story] : cautions_in(result)) {
    if (!rules_.insert(id).second) continue;
    // Only a traced run knows the source lines.
    RunOptions options = runner_.usual();
    options.trace = true;
    Cautions traced = cautions_in(runner_.run(result.c, Mode::kSim, options));
    const Rule& rule = rule_named(id);
    const bool may_decide = !rule.only_warns && runner_.scope().subject.contains("pretended");
    warnings_.push_back(fmt::format(
        "On NCCL this {} wrong: {}\ncase: {}\n{}{}", rule.only_warns ? "may go" : "would go",
        traced.emplace(id, story).first->second, runner_.kind().describe(result.c), cite(rule),
        may_decide ? "\nWith --backend nccl this is a failure." : ""));
  }
}

}  // namespace rankcheck::harness
