// Internal. Reads how a rank ended.
#pragma once

#include <rankcheck/harness/model/observation.h>

namespace rankcheck::harness {

// From the message that ends a rank's task.
void record_ending(Json& message, size_t rank, Run& run);

// The last line that a rank printed, without the stack that its signal handler added.
std::string last_output(const std::string& output);

}  // namespace rankcheck::harness
