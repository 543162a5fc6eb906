// Internal. Finds a C++ subject's own source line in a stack. That takes addr2line on the path and
// a program built with -g; without them the answer is empty.
#pragma once

#include <string>

namespace rankcheck::native {

// "file.cc:12" for the innermost frame of the current stack that is the subject's.
std::string source_line_here();

// Prints the stack when the harness asks for it, and before dying of a fault.
void print_stack_on_signals();

// The same line for the stack that a fork of this process printed in `output`.
std::string source_line_in(const std::string& output);

}  // namespace rankcheck::native
