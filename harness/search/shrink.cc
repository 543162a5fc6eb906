#include <rankcheck/harness/search/shrink.h>

namespace rankcheck::harness {
namespace {

constexpr int kMaxRuns = 600;
constexpr int kMaxTimeouts = 5;
constexpr double kMaxSeconds = 30;

}  // namespace

Examined shrink(Examiner& examiner, Examined failing, const RunOptions& options) {
  const auto signature = failing.failure();
  const int max_runs = failing.timed_out() ? kMaxTimeouts : kMaxRuns;
  const auto deadline =
      after(kMaxSeconds + (failing.timed_out() ? kMaxTimeouts * options.timeout : 0));
  std::set<std::string> tried = {to_text(failing.data)};
  int runs = 0;
  for (bool smaller = true; std::exchange(smaller, false);) {
    for (const Json& proposed : examiner.kind().shrinks(failing.data)) {
      if (runs >= max_runs || Clock::now() > deadline) return failing;
      const auto data = examiner.admit(proposed);
      if (!data || !tried.insert(to_text(*data)).second) continue;
      Examined examined = examiner.examine(*data, failing.group, options);
      // While a time-out shrinks, only the runs that take that long are counted.
      runs += !failing.timed_out() || examined.timed_out() ? 1 : 0;
      if (examined.failure() == signature) {
        failing = std::move(examined);
        smaller = true;
        break;
      }
    }
  }
  return failing;
}

}  // namespace rankcheck::harness
