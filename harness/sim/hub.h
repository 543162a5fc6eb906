// Internal. The hub of a simulated group sees every rank's calls, matches them, and computes their
// results. It has no clock: it moves only once every rank waits or has ended, which makes a run
// deterministic and a deadlock a proof.
#pragma once

#include <rankcheck/harness/model/observation.h>
#include <rankcheck/harness/sim/call.h>

#include <deque>
#include <list>
#include <map>

namespace rankcheck::harness {

class Hub {
 public:
  // What the hub finds goes into `run`, which must outlive it.
  Hub(Run& run, bool trace);

  // Takes the calls that a rank has made since its last message, and what it now waits for.
  void receive(int rank, const Json& message);

  // Once no rank is running: the replies that let ranks go on. If there are none the run is over,
  // and it has a mismatch if any call was left unmet.
  std::vector<std::pair<int, Json>> step();

 private:
  struct Member {
    std::optional<int64_t> awaited;
    std::string how;  // "wait", "poll" or "future"
    Json results = Json::array();
    bool ready = false;  // the awaited result is among them
  };
  struct Queues {
    std::vector<std::deque<Call>> collectives;  // for each member
    std::list<Call> sends;
    std::list<Call> receives;
  };

  void post(Call call);
  void complete(const Call& call, Json result);
  void match_collectives(Queues& queues);
  void match_pairs(Queues& queues);
  std::vector<const Call*> unmet() const;
  void explain_stop();

  Run& run_;
  bool trace_;
  std::vector<Member> ranks_;
  std::map<std::pair<std::string, Ints>, Queues> groups_;
  int idle_polls_ = 0;
};

}  // namespace rankcheck::harness
