#include <rankcheck/harness/process/peer.h>
#include <rankcheck/harness/search/shrink.h>

namespace rankcheck::harness {
namespace {

constexpr int kMaxRuns = 600;
constexpr int kMaxShrinkTimeouts = 5;
constexpr double kMaxSeconds = 30;

}  // namespace

CaseResult shrink(CaseRunner& runner, CaseResult failing, const RunOptions& options) {
  const auto signature = failing.failure();
  const int max_runs = failing.timed_out() ? kMaxShrinkTimeouts : kMaxRuns;
  const auto deadline =
      after(kMaxSeconds + (failing.timed_out() ? kMaxShrinkTimeouts * options.timeout : 0));
  std::set<std::string> tried = {to_text(failing.data)};
  int runs = 0;
  for (bool smaller = true; std::exchange(smaller, false);) {
    for (const Json& proposed : runner.kind().shrinks(failing.data)) {
      if (runs >= max_runs || Clock::now() > deadline) return failing;
      const auto data = runner.admit(proposed);
      if (!data || !tried.insert(to_text(*data)).second) continue;
      CaseResult result = runner.run(*data, failing.mode, options);
      // While a time-out shrinks, only the runs that take that long are counted.
      runs += !failing.timed_out() || result.timed_out() ? 1 : 0;
      if (result.failure() == signature) {
        failing = std::move(result);
        smaller = true;
        break;
      }
    }
  }
  return failing;
}

}  // namespace rankcheck::harness
