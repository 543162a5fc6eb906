// Internal. Leads each Python that a script's run starts to the harness, whoever starts it.
//
// A launcher may set or clear any variable, so ours are put in as each program is run. The worker's
// door/ takes them out again before any other code sees them.
#pragma once

#include <rankcheck/harness/containment/file_use.h>

namespace rankcheck::harness {

struct Entrance {
  std::string address;    // of the socket at which the harness listens
  std::string hook;       // the folder of the sitecustomize.py that calls there
  std::string stand_ins;  // a folder of programs that are run in place of any with their names
};

// For an execve whose path is in the argument `arg`. False if the call is still to be made.
bool run_through_entrance(const FileUse& program, Tracee& thread, View& view, int arg);

}  // namespace rankcheck::harness
