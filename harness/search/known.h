// Internal. Failures that the user knows of, and lets stand.
#pragma once

#include <rankcheck/harness/model/report.h>

namespace rankcheck::harness {

struct KnownFailure {
  std::string property;
  std::string reason;
  // Words from the fault's message or smallest case. Without them, it stands for one fault.
  std::string matches;
  Names also;          // the other properties that the fault breaks
  bool flaky = false;  // a search may miss it
  std::string where;   // "rankcheck.toml:12"
};

// Marks the failures that are known. Any other break, even in a case
// that a known fault spoils, still fails. A known failure that was not found is inconclusive.
void apply_known(const std::vector<KnownFailure>& known, Report& report);

}  // namespace rankcheck::harness
