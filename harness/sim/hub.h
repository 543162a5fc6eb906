// Internal. The hub of a simulated group sees every rank's calls, matches them, and computes their
// results. It has no clock: it judges a run only once every rank waits or has ended, which makes a
// deadlock a proof. Only for a script does it also move while some ranks still run.
//
// A rank that waits says which of its calls would let it go on, and whether it is "busy": whether
// it polls, or has a thread that may still make a call. If no result lets any rank go on, the busy
// ones are told that the run has "stalled", and come back with whatever they have done since.
#pragma once

#include <rankcheck/harness/sim/rehearsal.h>

namespace rankcheck::harness {

class Hub {
 public:
  // What the hub finds goes into `run`, which must outlive it.
  Hub(Run& run, bool trace);
  Hub(const Hub&) = delete;
  Hub& operator=(const Hub&) = delete;

  // Takes the calls that a rank has made since its last message, and what it now waits for.
  // The "calls" are bytes, which hold them packed one after another, and are moved out.
  void receive(int rank, Json& message);

  // Once no rank is running: the replies that let ranks go on. If there are none the run is over,
  // and it has a mismatch if any call was left unmet.
  // A script's rank may wait outside the hub for another, so it also steps while some are running.
  // No replies then only means that none can go on yet.
  std::vector<std::pair<int, Json>> step(bool any_running = false);

  // Once the run is over, or out of time: fills in each rank's last calls, and what it waits in.
  void write_ranks();

 private:
  struct Wait {
    Ints calls;
    Ints futures;       // calls whose callbacks may let it go on
    std::string store;  // the keys that it waits for there
    bool is_busy = false;
    bool is_forced =
        false;  // A C++ subject asked for a future, and sim holds it until that is done.
    bool is_over = false;

    void hear_of(int64_t done) {
      is_over = is_over || std::ranges::count(calls, done) > 0;
      is_busy = is_busy || std::ranges::count(futures, done) > 0;
    }
  };
  struct Member {
    std::optional<Wait> wait;
    Json results = Json::array();
    int64_t store_writes_seen = 0;
    bool has_threads = false;  // It has ended, but they may still make calls.
    std::list<CallRecord> last_calls;
    int64_t calls_made = 0;
  };

  void post(Call&& call);
  bool connects(const std::vector<Call>& calls);
  void meet(const std::vector<Call>& calls);
  void complete(const Call& call, Json result);
  void explain_stop();

  Run& run_;
  bool trace_;
  std::vector<Member> ranks_;
  Slots slots_;
  Matcher matcher_;
  Rehearsal rehearsal_;
  // The groups that have run a collective on NCCL, and the senders and receivers on each.
  std::set<std::pair<GroupKey, Ints>> connected_;
  int64_t store_writes_ = 0;
  int stalls_ = 0;
};

}  // namespace rankcheck::harness
