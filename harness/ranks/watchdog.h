// Internal. Ends a run that takes too long, or too much memory.
#pragma once

#include <rankcheck/harness/ranks/holds.h>
#include <rankcheck/harness/ranks/pool.h>

namespace rankcheck::harness {

class Watchdog {
 public:
  enum Sign {
    kProgress,  // something new has happened
    kPolls,     // the rank repeats a look at a file, so its use of the CPU is no progress
    kWaits,     // the same for the hub
    kHeld,
    kEnds,
    kFails,  // it has raised or crashed, or the calls cannot meet
    kRound,  // the hub has let it go on
  };

  virtual ~Watchdog() = default;

  virtual void note(Sign sign, size_t rank) = 0;
  // Asked about ten times a second. `is_quiet` if no rank has a message waiting.
  virtual bool must_end(bool is_quiet) = 0;
  // Asked when every rank waits for the hub, before that answers them.
  virtual bool is_too_late() const { return false; }
};

// For a task: the ranks have a set time for all of it.
std::unique_ptr<Watchdog> watch_deadline(Pool& pool, Run& run, int64_t groups_at_once);

// For a whole program, which may compute for any length of time: only idleness counts. It also ends
// the holds that the other ranks are only waiting for.
std::unique_ptr<Watchdog> watch_idleness(Pool& pool, Run& run, Holds& holds);

}  // namespace rankcheck::harness
