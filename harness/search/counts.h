// Internal. Counts what the properties said of each case.
#pragma once

#include <rankcheck/harness/model/report.h>
#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/triage.h>

namespace rankcheck::harness {

class Counts {
 public:
  struct OfProperty {
    int64_t applied = 0;
    int64_t broken = 0;
    // The first reason given for each.
    std::string unknown;
    std::string skipped;
    std::string reason;
  };

  explicit Counts(const Kind& kind);

  // `again` is for a case that was counted in the other mode already.
  void count(const CaseResult& result, bool again);

  // `property` is a position in all_properties().
  const OfProperty& of(size_t property) const { return properties_[property]; }
  // Fills in the numbers of cases, and adds warnings and notes.
  void write_totals(Report& report) const;

 private:
  std::vector<OfProperty> properties_;
  int64_t sim_ = 0;
  int64_t real_ = 0;
  int64_t distinct_ = 0;
  int64_t refused_ = 0;
  std::set<std::string> warnings_;
  std::set<std::string> unmodelled_;
};

// The last step of a search: from its counts and faults to what the report says of each
// property.
// Each counterexample is saved in `fixtures`, unless that is empty.
void write_properties(const Counts& counts, const std::vector<Fault>& faults,
                      const CaseRunner& runner, const std::filesystem::path& fixtures,
                      Report& report);

}  // namespace rankcheck::harness
