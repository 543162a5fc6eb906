// Internal. What a report amounts to. Nothing else decides whether a check has passed.
#pragma once

#include <rankcheck/harness/model/report.h>

namespace rankcheck::harness {

enum class Verdict { kPass, kFail, kInconclusive, kSkipped };

const char* name_of(Verdict verdict);

// For one property. A known failure is still a failure of its property.
Verdict verdict_of(Status status);

// A check fails on any failure that is not known. It passes only if it ran to its end, left nothing
// in doubt, and judged at least one result: `completes` alone says too little.
Verdict verdict_of(const Report& report);

// A failure outweighs doubt, and no checks at all are no pass.
Verdict verdict_of(const std::vector<Report>& reports);

int64_t count_passed(const std::vector<Report>& reports);

}  // namespace rankcheck::harness
