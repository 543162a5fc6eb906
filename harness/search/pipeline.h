// Internal. Runs a search's cases in order. While simulated ranks run one case, this process
// judges the one before and prepares the one after. Ranks never run two cases at once, since a
// subject may use a file or a port that two runs would fight over.
#pragma once

#include <rankcheck/harness/search/case_runner.h>

#include <deque>

namespace rankcheck::harness {

class Pipeline {
 public:
  // `source` is asked for `count` cases at most.
  Pipeline(CaseRunner& runner, Mode mode, std::function<Case()> source, int64_t count)
      : runner_(runner), mode_(mode), source_(std::move(source)), unprepared_(count) {}

  // May be called `count` times.
  CaseResult next();

 private:
  void prepare();
  CaseResult observe(std::deque<std::function<void()>> chores);

  CaseRunner& runner_;
  Mode mode_;
  std::function<Case()> source_;
  int64_t unprepared_;
  std::optional<CaseResult> prepared_;
  std::optional<CaseResult> observed_;
};

}  // namespace rankcheck::harness
