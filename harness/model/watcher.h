// Internal. Follows a launched run as it goes.
//
// A program may take any number of steps, so what its ranks see cannot be kept for later. A watcher
// folds it into a record of bounded size. It is pure: it has no clock, and does nothing to the run.
#pragma once

#include <rankcheck/harness/data/json.h>

namespace rankcheck::harness {

class Watcher {
 public:
  // One rank's part in calls that have met.
  struct Party {
    int rank;
    int64_t events;  // how many it had told of when it made its call
    bool gives;      // the others cannot finish before it has come
    bool takes;      // it cannot finish before those that give have come
    // A call on a GPU comes after all that the rank has queued there.
    bool is_on_stream = false;
    bool only_queues = false;  // the rank's host goes on before the call has finished
  };

  virtual ~Watcher() = default;

  // Each rank's events come in their order.
  virtual void saw(int rank, const Json& event) = 0;
  // Only on sim.
  virtual void met(const std::vector<Party>& parties) = 0;
  virtual void end() = 0;

  // How many optimizer steps the rank has finished.
  virtual int64_t steps(int rank) const = 0;
};

}  // namespace rankcheck::harness
