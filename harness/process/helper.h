// Internal. Other programs of ours, which talk to the harness on kChannelFd.
#pragma once

#include <rankcheck/harness/data/json.h>

namespace rankcheck::harness {

// Replaces this process by `command`, whose first word is looked up on PATH. Throws UsageError.
[[noreturn]] void become(Names command);

// Starts `command`, sends it one request, and returns its reply. Throws a UsageError with its
// "message" if it has the type "refused", or with its last words if it ends without one.
Json ask_once(const Names& command, const Json& request);

// The end of what a process printed, after a colon and a line break; empty if it printed nothing.
std::string last_words(std::string output);
// Only its last line, without the stack that a signal handler has added.
std::string last_line(const std::string& output);

}  // namespace rankcheck::harness
