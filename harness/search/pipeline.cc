#include <rankcheck/harness/search/pipeline.h>

namespace rankcheck::harness {
namespace {

// Nothing watches the ranks during a chore, so chores must be short.
bool is_quick(const CaseResult& result) {
  return result.mode == Mode::kSim && std::ranges::all_of(result.jobs, [](const Job& job) {
           return job.patience == 1 && !job.launch;
         });
}

}  // namespace

void Pipeline::prepare() {
  if (prepared_ || unprepared_ == 0) return;
  --unprepared_;
  prepared_ = runner_.prepare(source_(), mode_);
}

CaseResult Pipeline::observe(std::deque<std::function<void()>> chores) {
  prepare();
  CaseResult result = *std::exchange(prepared_, std::nullopt);
  if (is_quick(result)) chores.emplace_back([this] { prepare(); });
  RunOptions options = runner_.usual();
  options.meanwhile = [&] {
    if (chores.empty()) return;
    chores.front()();
    chores.pop_front();
  };
  runner_.observe(result, options);
  while (!chores.empty()) options.meanwhile();
  return result;
}

CaseResult Pipeline::next() {
  CaseResult result = observed_ ? *std::exchange(observed_, std::nullopt) : observe({});
  // A case that did not complete may end the search, so no other starts before it is dealt with.
  const bool completed = result.outcomes[0].state == Outcome::kHolds;
  if (completed && is_quick(result) && (prepared_ || unprepared_ > 0)) {
    observed_ = observe({[&] { runner_.judge(result); }});
  } else {
    runner_.judge(result);
  }
  return result;
}

}  // namespace rankcheck::harness
