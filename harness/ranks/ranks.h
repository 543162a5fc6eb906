// Internal. The one way to run a job: a job goes in, and what its ranks did comes out.
//
// The search knows nothing else of processes. Behind this interface are this machine's own
// (local_ranks.h, and scripts/ for launches), a launcher's (launched/), and in tests none at all
// (fake_ranks.h).
#pragma once

#include <rankcheck/harness/model/observation.h>

namespace rankcheck::harness {

// Past this many local ranks a case runs on sim alone: Gloo connects every pair of them.
constexpr int64_t kMaxRealWorld = 64;

// A simulated job that may be run before its turn, and the place for its run.
struct Ahead {
  const Job* job;
  std::optional<Run>* run;
  int64_t copy = 0;  // Jobs that would share processes do not if this differs.
};

// The ranks of one subject. Any function that waits may throw HarnessError, ProtocolError or
// Interrupted.
class Ranks {
 public:
  virtual ~Ranks() = default;

  virtual std::string subject_name() const = 0;
  // What the subject "takes", and the "versions" that it runs on. The first call waits for the
  // subject to load, and throws UsageError if it cannot be loaded or bound. What is "pretended"
  // for it changes once the subject asks for a GPU or for NCCL.
  virtual const Json& description() = 0;
  // From then on, what waits for a launch throws Interrupted.
  virtual void end_at(std::chrono::steady_clock::time_point /*deadline*/) {}
  // The most ranks in one job.
  virtual int64_t world_limit(Mode mode) const = 0;

  virtual Run run(const Job& job, Mode mode, const RunOptions& options) = 0;
  // Sets these going side by side, and returns. Those that share processes keep their order, and
  // any may be left without a run. They must stay as
  // they are until wait() has returned. Whatever else needs the ranks waits for them first.
  virtual void start(const std::vector<Ahead>& /*jobs*/, const RunOptions& /*options*/) {}
  virtual void wait() {}
  // Ends all ranks, so that later jobs find nothing that earlier ones left in them.
  virtual void renew() {}
  // Ends the real processes of this world size, which a failure may have left out of step.
  virtual void retire(size_t world) = 0;
  // The time spent on starting processes so far.
  virtual double starting_seconds() const = 0;

  // What the runs so far have really changed and what they were denied, in lines for the user.
  virtual Names side_effects() { return {}; }

  // If the real ranks are a launcher's: their "world", and once the subject is loaded, their
  // "hosts", "backend" and "device". Otherwise null.
  virtual Json launched() const { return {}; }
};

}  // namespace rankcheck::harness
