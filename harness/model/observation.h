// Internal. What the ranks are asked to do for a case, and what they did.
#pragma once

#include <rankcheck/harness/model/watcher.h>

#include <chrono>
#include <functional>
#include <map>
#include <set>

namespace rankcheck::harness {

// Whether ranks meet in the hub, or through a real backend such as Gloo.
enum class Mode { kSim, kReal };

// What a job is for, within its case.
enum class Role {
  kCase,
  kOneProcess,  // what the ranks are compared with
  kRestart,     // from what an earlier job saved
  // It answers one question of the kind's, so `completes` does not look at how it ends.
  kProbe,
};

// Something that is done to one rank on purpose. The worker has a module for each sort, which alone
// reads the point. A rank may wait at its point: ranks/holds.h says when it goes on.
struct Intervention {
  std::string sort;
  int64_t rank = 0;
  Json point;
};

// The files as a run sees them (containment/disk.h).
class Disk;
class Snapshots;
using Disks = std::vector<std::shared_ptr<const Disk>>;

// How to start ranks that run a whole program. They are new processes and make their own groups,
// and their time-out counts only while none makes progress.
struct Launch {
  int64_t nodes = 1;
  Names arguments;
  // For each rank, an object of variables, unless a command starts the ranks. One that is null is
  // taken away.
  std::vector<Json> environments;
  std::optional<int64_t> max_steps;
  std::vector<Intervention> interventions;
  // What it starts from: one disk for all nodes, or one for each. Null stands for the user's files.
  // The run works on copies.
  Disks disks = {nullptr};
  bool keeps_disks = false;  // as it leaves them, for a later job
  // Its ranks may ask for snapshots (containment/snapshots.h). All its writes are then private.
  bool takes_snapshots = false;
  int64_t restarts = 0;  // as its launcher would count them; a restart's writes are private too
  std::function<std::shared_ptr<Watcher>(Mode)> watch;
};

// One run on a group of ranks. A case is a sequence of jobs.
struct Job {
  Role role = Role::kCase;
  std::string question;  // that a probe is to answer, for the line of progress
  // A budget may leave it out, and its run then has no ranks.
  bool is_optional = false;
  // For a probe that changes the subject a great deal. Nothing that it meets counts for or against
  // the case.
  bool is_aside = false;
  // What the driver does on each rank; there are as many as the world has ranks.
  std::vector<Json> tasks;
  // The hash seed of each rank's Python interpreter. Empty means 1 for all.
  Ints hash_seeds;
  // Rank r seeds its global generators with rng_seed + r.
  int64_t rng_seed = 0;
  // The backend of real processes.
  std::string backend = "gloo";
  // False: the ranks have no process group.
  bool grouped = true;
  // True: a rank that raises is for the kind's own properties to judge.
  bool may_raise = false;
  // True: the case is skipped if every rank's result is "refused", and is broken if only some are.
  bool may_refuse = false;
  // True: the case is skipped if any rank's result is "dropped", whatever became of the others.
  bool may_drop = false;
  // True: it runs on other processes than the rest, since what it leaves in the subject's caches
  // could fail them. An inference tensor does that.
  bool apart = false;
  // How many times the usual time-out it gets, for a job that is large.
  int64_t patience = 1;
  // Without one, the ranks are kept from job to job, and we make their group.
  std::optional<Launch> launch;
};

enum class Ending { kReturned, kRaised, kCrashed, kHung, kWaiting };

struct CallRecord {
  std::string text;   // all_gather(int64[1])
  std::string where;  // the subject's source line
  bool met = false;   // false: the other ranks never made a matching call
};

// What is known only of a rank that was launched.
struct Trail {
  Names stack;  // from the outermost line: the user's own, and then the libraries' below them
  int64_t steps = 0;
  std::string output;     // its end
  std::string traceback;  // as Python would print it, if it raised
};

struct RankRecord {
  Ending ending = Ending::kHung;
  Json result;         // the driver's, if it returned
  std::string error;   // the type of exception, or the signal or exit status
  std::string detail;  // the exception's message, the last output, or the call waited in
  std::string where;
  std::vector<CallRecord> calls;  // its last; only on sim, and only when tracing
  bool deliberate = false;        // the exception came from a `raise` in the subject's own code
  // The lines of the subject that became "known" or "ran" on this process for the first time, by
  // file.
  Json lines;
  std::optional<Trail> trail;
};

// Why the ranks' calls cannot meet.
struct Mismatch {
  enum Sort {
    kOp,
    kRoot,
    kReduce,
    kDtype,
    kSize,
    kAbsent,  // a rank ended without its call
    kCycle,
    kRace,  // a buffer changed between a call and its wait
    kLayout,
    kDevice,
    kRule,  // the calls fit each other, but the backend keeps them apart
  } sort;
  std::string message;
  std::string rule;  // its id, if the calls are NCCL's
};

// NCCL's rules that a run broke without failing for it, by id, each with the call that broke it.
using Cautions = std::map<std::string, std::string>;

struct RunOptions {
  double timeout = 10;
  bool fresh = false;   // on processes that have run nothing yet
  bool apart = false;   // as for a Job
  bool trace = false;   // record calls and source lines, which is slow
  bool poison = true;   // spoil the outputs of an async call until its wait
  int64_t at_once = 1;  // how many jobs may be running on this machine
  // Told now and then how many steps rank 0 has taken, if the job has a watcher.
  std::function<void(int64_t)> on_step;
  // For a launch: once it is this late, the ranks end at their next step.
  std::chrono::steady_clock::time_point cut_at = std::chrono::steady_clock::time_point::max();
  std::optional<int64_t> steps_in_time;  // as its max_steps, for lack of time
  // Told when the subject's description has changed, before the job is run again. It may throw.
  std::function<void()> on_reload;
};

// The topic of Run::blind that every property needs.
constexpr const char* kWholeRun = "run";

struct Run {
  std::vector<RankRecord> ranks;
  // The first rank to raise or crash.
  std::optional<int> culprit;
  double timeout = 0;
  bool out_of_memory = false;
  // What a rank did that only a real GPU can do. The run then says nothing about the subject.
  Names unpretended;
  std::set<std::string> stand_ins;  // for kernels
  // What containment had denied a run that then broke down, in sentences for the user.
  Names obstacles;

  // What our own code in the ranks could not see, by topic, each with the cause. The topics are
  // those of the worker's table of patches.
  std::map<std::string, std::string> blind;

  // For a launch: what its ranks saw, the positions of the interventions that fired, the disks that
  // it was to keep, and the most memory that one rank took.
  std::shared_ptr<Watcher> watcher;
  std::set<size_t> fired;
  Disks disks;
  std::shared_ptr<const Snapshots> snapshots;
  int64_t peak_bytes = 0;
  // A rank reached its last allowed step, and the others were ended wherever they had got to.
  bool was_cut = false;
  std::optional<int64_t> steps_in_time;  // if that step was all that there was time for
  double longest_pause = 0;              // the seconds to its first step, or to any other
  double cpu_seconds = 0;
  // A rank that has waited for longer than the script's own time-out, and that in seconds.
  std::optional<std::pair<int, double>> expired;
  // How the command that has started the ranks has ended, unless that was well.
  std::optional<RankRecord> command;
  // Why some ranks never came, if that is known.
  std::string absence;
  std::set<int64_t> unjudged_groups;  // the sizes of the others that the command has made

  // The rest is known only on sim.
  bool has_calls = false;
  std::optional<Mismatch> mismatch;
  // A call that sim does not model. The run then says nothing about the subject.
  std::string unmodelled;
  // The ids of the rules by which sim refused a call, as Gloo would and as NCCL would.
  std::string refusal;
  std::string nccl_refusal;
  Cautions cautions;
  // Whether any output was poisoned. Known only when tracing.
  bool poisoned = false;
  // Sorts of call whose result the backend decides, such as a strided buffer in all_reduce.
  std::set<std::string> backend_decides;

  // The rule of NCCL's that explains why the run did not complete; empty if none does.
  std::string nccl_rule() const { return mismatch && !culprit ? mismatch->rule : nccl_refusal; }

  bool any(Ending ending) const {
    return std::ranges::find(ranks, ending, &RankRecord::ending) != ranks.end();
  }
};

// A run for each job, up to the first that did not complete and was no probe.
using Observation = std::vector<Run>;

}  // namespace rankcheck::harness
