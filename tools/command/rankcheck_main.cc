#include <rankcheck/tools/command/command.h>

int main(int argc, char** argv) {
  return rankcheck::tools::run_command_line({argv + 1, argv + argc});
}
