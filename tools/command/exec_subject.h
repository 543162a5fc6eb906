// Internal. What a program in another language is asked, for each kind that it may be of.
#pragma once

#include <rankcheck/tools/command/request.h>

namespace rankcheck::tools {

// For a subject that is written exec:COMMAND. Throws UsageError.
harness::Subject exec_subject(const Request& request);

}  // namespace rankcheck::tools
