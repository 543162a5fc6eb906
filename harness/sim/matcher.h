// Internal. Brings the ranks' calls together, each by its backend's rules, and says why it cannot.
#pragma once

#include <rankcheck/harness/model/observation.h>
#include <rankcheck/harness/sim/streams.h>

namespace rankcheck::harness {

class Matcher {
 public:
  // Told of calls that are done: one from each member, in order; or a send and then its receive.
  using Meet = std::function<void(const std::vector<Call>&)>;
  // Told of a call that NCCL finishes on its own rank, as it does one with no elements.
  using Skip = std::function<void(const Call&)>;

  Matcher(size_t world, Meet meet, Skip skip)
      : streams_(world), meet_(std::move(meet)), skip_(std::move(skip)) {}

  // Takes a call that its backend does not refuse.
  void post(Call&& call) {
    ++open_;
    fresh_.push_back(std::move(call));
  }
  // The rank has let go of the Work of this send or receive.
  void drop(int rank, int64_t id) { dropped_.emplace(rank, id); }

  // Lets all calls meet that can. It stops for good at the first that do not fit each other.
  std::optional<Mismatch> advance();

  int64_t open() const { return open_; }
  // By rank, and then in each rank's order.
  std::vector<const Call*> unmet() const;
  // Why those will never meet, given that no rank will make another call.
  Mismatch explain(const std::function<bool(int64_t rank)>& has_ended) const;

 private:
  struct Queues {
    std::vector<std::list<Call>> collectives;  // for each member
    std::list<Call> sends;
    std::list<Call> receives;
  };

  bool meet_at_once();
  void queue(Call&& call);
  void finish(const std::vector<Call>& calls);
  bool is_lost(const Call& call) const;
  void match_collectives(Queues& queues);
  void match_pairs(Queues& queues);
  std::optional<Mismatch> explain_by_rule(const std::vector<const Call*>& calls) const;

  std::vector<Call> fresh_;  // posted since the last advance
  Streams streams_;
  Meet meet_;
  Skip skip_;
  std::map<GroupKey, Queues> groups_;
  std::set<std::pair<int, int64_t>> dropped_;
  int64_t open_ = 0;
  std::optional<Mismatch> mismatch_;
};

}  // namespace rankcheck::harness
