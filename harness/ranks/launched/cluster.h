// Internal. The processes that a launcher started, all with the same command line. Rank 0 leads: it
// searches and reports. The others follow its orders.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/harness/model/subject.h>
#include <rankcheck/harness/ranks/launched/relay.h>

namespace rankcheck::harness {

struct ClusterOptions {
  std::string device = "cpu";
  std::string backend;  // empty: the usual one for the device
  double timeout = 10;
  Names relay;  // the command that starts rankcheck._worker.host.relay
};

class LaunchedRanks;

class Cluster {
 public:
  // Throws UsageError if no launcher started this process.
  explicit Cluster(ClusterOptions options);

  bool leads() const { return launcher_.rank == 0; }
  int world() const { return launcher_.world; }

  // On other ranks than 0, this takes the place of a check. Throws HarnessError if rank 0 is lost.
  void follow(const Kind& kind, const Subject& subject, double timeout);

  // Called last, by every rank. Returns rank 0's `exit_code`, or none if rank 0 is lost. `error` is
  // what ended this rank early, if anything did.
  std::optional<int> leave(int exit_code, const Json& error);

 private:
  friend class LaunchedRanks;

  std::string identity(const Kind& kind, const Subject& subject) const;
  std::optional<int> leave_as_follower(const Json& error);
  void leave_as_leader(int exit_code);

  ClusterOptions options_;
  Launcher launcher_;
  double patience_;
  Relay relay_;
  int64_t last_number_ = 0;       // of orders and pools
  Json departure_;                // why a rank is gone for good, if one is
  std::optional<int> exit_code_;  // once rank 0 has told it
};

}  // namespace rankcheck::harness
