// Internal. Turns the rules of NCCL's that passing cases break into warnings, one for each rule.
#pragma once

#include <rankcheck/harness/search/case_runner.h>

namespace rankcheck::harness {

class NcclWarnings {
 public:
  explicit NcclWarnings(CaseRunner& runner) : runner_(runner) {}

  void add(const CaseResult& result);
  const Names& warnings() const { return warnings_; }

 private:
  CaseRunner& runner_;
  std::set<std::string> rules_;
  Names warnings_;
};

}  // namespace rankcheck::harness
