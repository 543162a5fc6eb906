#include <rankcheck/harness/process/peer.h>
#include <rankcheck/harness/search/case_runner.h>

namespace rankcheck::harness {
namespace {

constexpr int kMaxRuns = 600;
constexpr int kMaxShrinkTimeouts = 5;
constexpr double kMaxSeconds = 30;

}  // namespace

// A step is taken again for as long as it helps, and the steps go round until none does.
CaseResult shrink(CaseRunner& runner, CaseResult failing, const RunOptions& options) {
  const Space& space = runner.space();
  const auto signature = failing.failure();
  const int max_runs = failing.timed_out() ? kMaxShrinkTimeouts : kMaxRuns;
  const auto deadline =
      after(kMaxSeconds + (failing.timed_out() ? kMaxShrinkTimeouts * options.timeout : 0));
  std::set<std::string> tried = {to_text(failing.c.data)};
  int runs = 0;
  for (size_t step = 0, in_vain = 0; in_vain < space.shrink_steps();) {
    ++in_vain;
    for (const std::any& proposed : space.shrinks(failing.c.typed, step)) {
      if (runs >= max_runs || Clock::now() > deadline) return failing;
      const auto c = runner.admit(space.write(proposed));
      // More data is simpler only with fewer ranks, which a pin may have put back.
      if (!c || c->world != space.fields[0].get(proposed) || !tried.insert(to_text(c->data)).second)
        continue;
      CaseResult result = runner.run(*c, failing.mode, options);
      // While a time-out shrinks, only the runs that take that long are counted.
      runs += !failing.timed_out() || result.timed_out() ? 1 : 0;
      if (result.failure() == signature) {
        failing = std::move(result);
        in_vain = 0;
        break;
      }
    }
    if (in_vain > 0) step = (step + 1) % space.shrink_steps();
  }
  return failing;
}

}  // namespace rankcheck::harness
