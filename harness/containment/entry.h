// Internal. What a contained process does itself. python/rankcheck/_worker/base/contained.py is the
// same for Python.
#pragma once

#include <rankcheck/harness/data/json.h>

namespace rankcheck::harness {

// Options of prctl that no kernel has: "rank", "seat", "data" and "snap" in ASCII.
constexpr int kNextRunRequest = 0x72616E6B;
constexpr int kSeatRequest = 0x73656174;
constexpr int kPlainFolderRequest = 0x64617461;
constexpr int kSnapshotRequest = 0x736E6170;

// From here on, this process and all that it starts are contained. `invitation` is a Tracer's.
// Throws UsageError if the system does not allow it.
void enter_containment(const Json& invitation);

// Moves a contained rank to the disk of its pool's next run. Does nothing in any other process.
void begin_next_run();

}  // namespace rankcheck::harness
