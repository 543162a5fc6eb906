// Internal. What --require and --strict make of a report.
#pragma once

#include <rankcheck/harness/search/check.h>

namespace rankcheck::harness {

// Throws UsageError if a required property is none of the kind's.
void require_known_demands(const Kind& kind, const CheckOptions& options);

void apply_demands(const CheckOptions& options, Report& report);

}  // namespace rankcheck::harness
