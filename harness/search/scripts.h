// Internal. What a search does only for scripts: it follows up their hints of a race, refuses those
// that are too large, and tells a script that cannot start from one that is at fault.
#pragma once

#include <rankcheck/harness/search/case_runner.h>

namespace rankcheck::harness {

class Scripts {
 public:
  explicit Scripts(CaseRunner& runner) : runner_(runner) {}

  // Runs the follow-ups of `result` that are new. If one shows a fault it takes the place of
  // `result`, whose own failure is then only that fault's doing, and comes by chance.
  CaseResult follow_up(CaseResult result);

  // Why a script that ran out of memory is refused, with the most ranks that would fit.
  std::string explain_lack_of_memory(const CaseResult& result);

  void add(const CaseResult& result);
  // Throws UsageError, with the script's own error, if it started in no case.
  Names warnings() const;

 private:
  CaseRunner& runner_;
  std::set<std::string> followed_;
  bool has_witness_ = false;
  bool has_started_ = false;
  std::map<int64_t, std::string> refusals_;  // by world
  std::set<std::string> warnings_;
};

}  // namespace rankcheck::harness
