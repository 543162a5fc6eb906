// Internal. The parts that kind.cc joins into a kind: what varies in its cases, and what a subject
// is held to.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/harness/model/recorder.h>
#include <rankcheck/properties/collective/case.h>

namespace rankcheck::properties {

harness::Space collective_space(const Collective& collective, const harness::Scope& scope);

// A plain case with this many ranks, and these dimensions beside its length.
CollectiveCase plain_collective(const Collective& collective, const harness::Scope& scope,
                                int64_t world, const harness::Ints& shape = {});

std::vector<harness::PropertyInfo> collective_properties();
std::vector<harness::Outcome> judge_collective(const harness::Trial& trial);

harness::Json collective_program_terms(const harness::Contract& contract);
harness::ProgramDriver collective_program(const harness::Json& common, const harness::Names& takes,
                                          const harness::Ask& ask);

const harness::Recorder& collective_recorder(const std::string& name);

}  // namespace rankcheck::properties
