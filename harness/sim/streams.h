// Internal. When the calls that a rank has made get to run.
//
// Gloo starts every call at once. NCCL runs the calls of one communicator one after another, and a
// rank's first call on a communicator holds that rank until the others have come.
#pragma once

#include <rankcheck/harness/sim/call.h>

#include <list>
#include <map>
#include <set>

namespace rankcheck::harness {

class Streams {
 public:
  explicit Streams(size_t world) : ranks_(world) {}

  // In each rank's own order. A call is not made before those in its `after` have finished.
  void post(Call&& call);
  // The calls that start now.
  std::vector<Call> start();
  void finish(const Call& call);
  // Whether any communicator may still have to connect.
  bool has_new_groups() const { return !absent_.empty(); }

  struct Held {
    const Call* call;
    const char* rule;  // that holds it; null if the rank has not got as far as making it
  };
  std::vector<Held> held() const;

 private:
  // A group's own, or that of two of its members.
  using Communicator = std::pair<GroupKey, Ints>;
  struct Use {
    Communicator communicator;
    std::optional<int64_t> batch;
    bool is_collective;
  };
  struct Queued {
    Call call;
    Use use;
    const char* rule = nullptr;
  };
  struct Rank {
    std::list<Call> unmade;
    std::list<Queued> queued;
    std::map<int64_t, Use> running;
    std::set<int64_t> unfinished;
    // The members that its last call still waits for, and the rule that says so.
    const std::set<int64_t>* awaited = nullptr;
    const char* awaited_by = nullptr;
  };

  bool make_calls(Rank& rank, std::vector<Call>& started);
  void enqueue(Rank& rank, Call&& call, std::vector<Call>& started);
  const char* obstacle(const Rank& rank, std::list<Queued>::const_iterator queued) const;

  std::vector<Rank> ranks_;
  // The members that have yet to use a communicator. One of a group that was made before this run
  // counts as connected.
  std::map<Communicator, std::set<int64_t>> absent_;
};

}  // namespace rankcheck::harness
