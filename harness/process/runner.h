// Internal. Runs jobs for one subject, keeping hosts and pools between them.
#pragma once

#include <rankcheck/harness/process/pool.h>

#include <list>
#include <map>

namespace rankcheck::harness {

// Past this many ranks a case runs on sim alone: Gloo connects every pair of them.
constexpr int64_t kMaxRealWorld = 64;

class Leader;

class Runner {
 public:
  // `subject` must outlive the runner.
  Runner(const Subject& subject, std::string driver, double timeout);

  const Json& description() { return host(1).description(); }

  Host& host(int64_t hash_seed);

  // From now on, real runs go to the launcher's ranks if there are enough of them.
  void use(Leader* leader) { leader_ = leader; }

  // The most real ranks in one run.
  int64_t real_limit() const { return leader_ != nullptr ? world_limit() : kMaxRealWorld; }
  // The most ranks that this subject's processes allow.
  int64_t world_limit() const;

  // Throws HarnessError if the ranks cannot be started.
  Run run(const Job& job, Group group, const RunOptions& options);

  // Ends the processes of this group and size, which a failure may have left out of step.
  void retire(Group group, size_t world);

  // The time spent on starting processes so far.
  double starting_seconds() const { return starting_seconds_; }

 private:
  struct Kept {
    std::string group;
    Ints hash_seeds;
    std::unique_ptr<Pool> pool;
  };

  std::unique_ptr<Pool> start(const std::string& group, const Ints& hash_seeds);

  const Subject& subject_;
  std::string driver_;
  double load_timeout_;
  double starting_seconds_ = 0;
  Leader* leader_ = nullptr;
  std::map<int64_t, std::unique_ptr<Host>> hosts_;
  std::list<Kept> pools_;  // the last used comes first
};

}  // namespace rankcheck::harness
