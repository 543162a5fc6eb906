// Internal. Counts what the properties said of each case, and draws up the report.
#pragma once

#include <rankcheck/harness/search/triage.h>

namespace rankcheck::harness {

class Tally {
 public:
  explicit Tally(const Kind& kind);

  // `again` is for a case that was counted on the other mode already.
  void count(const CaseResult& result, bool again);

  // Fills in the counts, properties, warnings and verdict, and saves each counterexample.
  void conclude(const std::vector<Fault>& faults, const Scope& scope, const CheckOptions& options,
                Report& report) const;

 private:
  struct Counts {
    int64_t applied = 0;
    int64_t broken = 0;
    std::string unknown;
    std::string skipped;
  };

  const Kind& kind_;
  std::vector<PropertyInfo> properties_;
  std::vector<Counts> counts_;
  int64_t sim_ = 0;
  int64_t gloo_ = 0;
  int64_t distinct_ = 0;
  std::set<std::string> warnings_;
  std::set<std::string> unmodelled_;
};

}  // namespace rankcheck::harness
