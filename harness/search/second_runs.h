// Internal. Chooses the passing cases that real processes run again.
#pragma once

#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/check.h>

namespace rankcheck::harness {

// They are spread over the search, with a few more for each sort of call whose result the backend
// decides.
class SecondRuns {
 public:
  // `total` is the number of cases that the search is to generate.
  SecondRuns(const CaseRunner& runner, const CheckOptions& options, int64_t total);

  // Whether it is the turn of the generated case that follows `done` others.
  bool is_turn_of(int64_t done) const;
  // `is_users_own` is for a case that was saved or pinned.
  void consider(const CaseResult& result, bool has_turn, bool is_users_own);

  // The smallest world first.
  std::vector<Case> chosen() const;

 private:
  const CaseRunner& runner_;
  const CheckOptions& options_;
  int64_t total_;
  bool is_due_ = false;
  bool has_costly_ = false;
  std::map<std::string, int64_t> sorts_;
  std::vector<Case> chosen_;
};

}  // namespace rankcheck::harness
