// Internal. The `rankcheck` command.
#pragma once

namespace rankcheck::tools {

// Returns the exit code.
int run_command_line(int argc, char** argv);

}  // namespace rankcheck::tools
