// Internal. The command's side of --group launched.
#pragma once

#include <rankcheck/tools/command/request.h>

#include <functional>

namespace rankcheck::tools {

// The launcher's ranks if the flags ask for them, or else null. The first call joins them.
harness::Cluster* cluster_for(const Invocation& invocation, double timeout);

// True on a launched rank other than 0, which prints and writes no report.
bool is_follower();

// What such a rank does in place of a check or a replay.
void follow(const Request& request);

// Runs `command`. If that joined a launcher's ranks, all of them end together, with rank 0's code.
ExitCode in_step(const std::function<ExitCode()>& command);

// The command that runs a finding of a launched check again: under a launcher only if it needs one.
std::string launched_replay_line(Request request, const harness::Report& report,
                                 const harness::Finding& finding);

}  // namespace rankcheck::tools
