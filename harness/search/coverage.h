// Internal. What a search has tried, so that its report claims no more.
#pragma once

#include <rankcheck/harness/model/report.h>
#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/check.h>

namespace rankcheck::harness {

class Coverage {
 public:
  explicit Coverage(const CaseRunner& runner) : runner_(runner) {}

  void add(const CaseResult& result);

  // Fills in `tried`, `untried` and `unreached`. `numbers` are those in the subject's source that
  // were not tried as sizes.
  void write(const Ints& numbers, Report& report) const;
  // Notes what was pretended, and what that has left untried.
  void write_pretence(Modes modes, Report& report) const;

 private:
  void write_field(size_t index, Report& report) const;

  const CaseRunner& runner_;
  std::set<Value> reached_;
  std::set<std::string> stand_ins_;
  Declarations skipped_;  // as Kind::skipped gives them
};

}  // namespace rankcheck::harness
