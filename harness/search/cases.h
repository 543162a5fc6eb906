// Internal. The cases of a search, in order: every small one, then random ones without end.
#pragma once

#include <rankcheck/harness/search/case_runner.h>

namespace rankcheck::harness {

class Cases {
 public:
  Cases(const CaseRunner& runner, uint64_t seed);

  // Throws UsageError if the pinned fields and the contract allow no case.
  Json next();
  int64_t small_left() const { return std::ssize(small_); }

 private:
  const CaseRunner& runner_;
  Draw draw_;
  std::vector<Json> small_;  // the next one is last
  bool any_ = false;
};

}  // namespace rankcheck::harness
