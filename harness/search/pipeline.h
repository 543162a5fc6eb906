// Internal. Gives a search its cases in order, run and judged.
//
// One case keeps few cores busy, since its ranks wait for each other. So after a row of passes,
// batches of later cases run ahead and side by side, each on its own group of processes. But a
// subject may use a file or a port that two runs would fight over, so only a pass counts from
// there. A case that does not pass is run again alone, and so are those that were drawn after it.
#pragma once

#include <rankcheck/harness/search/case_runner.h>

#include <deque>

namespace rankcheck::harness {

// A case passed alone that had not beside others. The message says which, and how.
struct Disturbed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// RANKCHECK_CASES_AT_ONCE, or else what suits this machine. Throws UsageError if that is no number.
int64_t cases_at_once();

class Pipeline {
 public:
  // `source` is asked for `count` cases at most.
  Pipeline(CaseRunner& runner, Mode mode, std::function<Case()> source, int64_t count,
           int64_t at_once);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  // May be called `count` times. Throws Disturbed.
  CaseResult next();

 private:
  using Batch = std::deque<CaseResult>;

  bool may_run_ahead() const;
  Batch draw(int64_t most);
  void start(Batch batch);
  void collect();
  void advance();

  CaseRunner& runner_;
  Mode mode_;
  std::function<Case()> source_;
  int64_t undrawn_;
  int64_t at_once_;
  int64_t passes_ = 0;  // in a row
  Batch ready_;
  Batch running_;
};

}  // namespace rankcheck::harness
