// Internal. --labels and --column, which pin the labels of a check to the user's own.
#pragma once

#include <rankcheck/tools/command/request.h>

namespace rankcheck::tools {

std::vector<Flag> labels_flags();

// `request` has its kind already. Throws UsageError.
void pin_labels(const Invocation& invocation, Request& request);

}  // namespace rankcheck::tools
