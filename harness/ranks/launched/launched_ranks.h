// Internal. Rank 0's side of one check on a launcher's ranks. A real job of N tasks runs on the
// first N of them. Simulated jobs, and real ones that need more ranks than there are, run on this
// machine.
#pragma once

#include <rankcheck/harness/ranks/launched/cluster.h>
#include <rankcheck/harness/ranks/launched/own_rank.h>

namespace rankcheck::harness {

// A run counts only when each of its ranks has reported. So a host that is lost never looks like a
// hang or an error of the subject's: it is a HarnessError, from any function here.
class LaunchedRanks : public Ranks {
 public:
  LaunchedRanks(Cluster& cluster, const Kind& kind, Subject subject, double timeout);
  LaunchedRanks(const LaunchedRanks&) = delete;
  LaunchedRanks& operator=(const LaunchedRanks&) = delete;
  // Tells the others that this check is over.
  ~LaunchedRanks() override;

  std::string subject_name() const override { return local_.subject_name(); }
  // Waits until every rank has loaded the subject.
  const Json& description() override;
  int64_t world_limit(Mode /*mode*/) const override { return local_.world_limit(Mode::kSim); }
  Run run(const Job& job, Mode mode, const RunOptions& options) override;
  void retire(size_t world) override;
  double starting_seconds() const override { return starting_seconds_ + local_.starting_seconds(); }
  Json launched() const override { return launched_; }

 private:
  struct Kept {
    int64_t pool;
    std::string backend;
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

  size_t world() const { return cluster_.world(); }
  void load_everywhere();
  // The pool for a job, started if need be.
  int64_t prepare(const Job& job, bool fresh);
  std::vector<Json> order(std::vector<Json> orders, double seconds, std::set<Ending> stop_at = {});
  void take(int from, Json message);
  bool is_called_off();
  void drop_if(const std::function<bool(const Kept&)>& is_unwanted);

  Cluster& cluster_;
  const Kind& kind_;
  LocalRanks local_;
  Json launched_;
  double starting_seconds_ = 0;
  std::optional<OwnRank> own_;
  std::string backend_;  // empty: each job's own
  std::vector<Kept> pools_;
  Round round_;
};

}  // namespace rankcheck::harness
