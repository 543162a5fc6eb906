// Internal. What the recorders of gathers and collectives share.
#pragma once

#include <rankcheck/harness/model/recorder.h>
#include <rankcheck/properties/shared/tensors/answer.h>
#include <rankcheck/properties/shared/tensors/setting.h>

namespace rankcheck::properties {

// A tensor, or words for what could not be read as one.
harness::Json output_of(const Slot& slot);
// The result as it came: a tensor, a list of them, or words.
harness::Json output_of(const Answer& answer);

// Each rank's "output" and "gradient" for the first call, and those of later calls under "then".
// In the local form, one answer stands for all members.
harness::Json results_by_rank(
    const Setting& setting, const Answers& answers,
    const std::function<harness::Json(const Answer&, size_t call, size_t member)>& output);

// The case's "inputs" as views, one for each rank of its "world", whether or not they agree.
harness::Json unchecked_inputs(const harness::Fields& fields);

}  // namespace rankcheck::properties
