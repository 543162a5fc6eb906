// Internal. Rank 0's side of one check on a launcher's ranks.
#pragma once

#include <rankcheck/harness/launched/cluster.h>
#include <rankcheck/harness/launched/own_rank.h>

namespace rankcheck::harness {

// A run counts only when each of its ranks has reported. So a host that is lost never looks like a
// hang or an error of the subject's: it is a HarnessError, from any function here.
class Leader {
 public:
  explicit Leader(Cluster& cluster) : cluster_(cluster) {}
  Leader(const Leader&) = delete;
  Leader& operator=(const Leader&) = delete;
  // Tells the others that this check is over.
  ~Leader();

  // Waits until every rank has loaded the subject, and returns what Report::launched holds.
  // `runner` must outlive this object. Throws UsageError.
  Json begin(const Kind& kind, const Subject& subject, Runner& runner);

  size_t world() const { return cluster_.world(); }

  // A job of N tasks runs on the first N ranks. This returns their pool, started if need be.
  int64_t prepare(const Job& job, bool fresh);
  Run run(int64_t pool, const Job& job, const RunOptions& options);
  void retire(size_t world);

 private:
  struct Kept {
    int64_t pool;
    std::string group;
    Ints hash_seeds;
  };
  // The orders that are being carried out.
  struct Round {
    int64_t number = 0;
    std::vector<Json> replies;
    std::set<Ending> stop_at;  // once a rank ends so, the others cannot finish
    bool stopped = false;
    Json error;
  };

  std::vector<Json> order(std::vector<Json> orders, double seconds, std::set<Ending> stop_at = {});
  void take(int from, Json message);
  bool is_called_off();
  void drop_if(const std::function<bool(const Kept&)>& is_unwanted);

  Cluster& cluster_;
  std::optional<OwnRank> own_;
  std::string backend_;  // empty: each job's own
  std::vector<Kept> pools_;
  Round round_;
};

}  // namespace rankcheck::harness
