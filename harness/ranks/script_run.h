// Internal. One run of a script, on new processes with a disk of their own.
//
// Unlike a pool's ranks, a script's may wait for each other outside the hub, on a file or a lock,
// and may compute for any length of time. So the hub also steps while some are running, and the
// clock counts only the time in which no rank makes progress.
#pragma once

#include <rankcheck/harness/model/observation.h>
#include <rankcheck/harness/ranks/host.h>

namespace rankcheck::harness {

// Rank r is a fork of hosts[r], which are contained. `needs` is set as for a Pool.
Run run_script(const std::vector<Host*>& hosts, const Job& job, Mode mode,
               const RunOptions& options, Json& needs);

}  // namespace rankcheck::harness
