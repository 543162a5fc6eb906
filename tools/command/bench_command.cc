#include <rankcheck/tools/command/command.h>
#include <rankcheck/tools/command/installation.h>

namespace rankcheck::tools {

Command bench_command() {
  return {"bench",
          {"[NAME]", "[ARGS...]"},
          "runs a benchmark; with no NAME, the timed ones",
          {},
          [](const Invocation& invocation) -> ExitCode {
            become_module("rankcheck._bench", invocation.operands);
          }};
}

}  // namespace rankcheck::tools
