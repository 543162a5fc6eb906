// Internal. The parts that kind.cc joins into a kind: what varies in its cases, and what a subject
// is held to.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/harness/model/recorder.h>
#include <rankcheck/properties/gather/case.h>

namespace rankcheck::properties {

harness::Space gather_space(const harness::Scope& scope);

// A plain case with this many ranks, and as many rows on each.
GatherCase plain_gather(const harness::Scope& scope, int64_t world);

std::vector<harness::PropertyInfo> gather_properties();
std::vector<harness::Outcome> judge_gather(const harness::Trial& trial);

const harness::Recorder& gather_recorder();

}  // namespace rankcheck::properties
