#include <rankcheck/harness/search/pipeline.h>

namespace rankcheck::harness {
namespace {

// Nothing watches the ranks during a chore, so chores must be short.
bool is_quick(const Examined& examined) {
  return examined.group == Group::kSim &&
         std::ranges::all_of(examined.jobs, [](const Job& job) { return job.patience == 1; });
}

}  // namespace

void Pipeline::prepare() {
  if (prepared_ || unprepared_ == 0) return;
  --unprepared_;
  prepared_ = examiner_.prepare(source_(), group_);
}

Examined Pipeline::observe(std::deque<std::function<void()>> chores) {
  prepare();
  Examined examined = *std::exchange(prepared_, std::nullopt);
  if (is_quick(examined)) chores.emplace_back([this] { prepare(); });
  RunOptions options = examiner_.usual();
  options.meanwhile = [&] {
    if (chores.empty()) return;
    chores.front()();
    chores.pop_front();
  };
  examiner_.observe(examined, options);
  while (!chores.empty()) options.meanwhile();
  return examined;
}

Examined Pipeline::next() {
  Examined examined = observed_ ? *std::exchange(observed_, std::nullopt) : observe({});
  // A case that did not complete may end the search, so no other starts before it is dealt with.
  const bool completed = examined.outcomes[0].state == Outcome::kHolds;
  if (completed && is_quick(examined) && (prepared_ || unprepared_ > 0)) {
    observed_ = observe({[&] { examiner_.judge(examined); }});
  } else {
    examiner_.judge(examined);
  }
  return examined;
}

}  // namespace rankcheck::harness
