// Internal. The `rankcheck` command.
#pragma once

#include <rankcheck/harness/ranks/spare_hosts.h>

namespace rankcheck::tools {

// Returns the exit code.
int run_command_line(harness::Names words, std::shared_ptr<harness::SpareHosts> spares = {});

}  // namespace rankcheck::tools
