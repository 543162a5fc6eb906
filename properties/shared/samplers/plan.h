// Internal. The part of a case that the sharded and the stratified kind share, and the jobs that
// it leads to. docs/samplers.md describes the fields and the tasks.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties::sampler {

using harness::Draw;
using harness::Ints;
using harness::Job;
using harness::Json;
using harness::Names;
using harness::Outcome;
using harness::Scope;

constexpr int64_t kMaxSize = 20'000'000;

// A sample with a chance of a quarter in each epoch misses this many once in 10^16 times.
constexpr int64_t kLongRun = 128;
constexpr int64_t kMaxLongRunSize = 64;

// What training loops do with a sampler beside whole epochs. rankcheck._worker.drivers.sampler.loop
// takes these.
enum class Step {
  kNone,
  kSecondPass,
  kBreak,
  kPeek,
  kBeforeSetEpoch,
  kPickle,
  kSave,
  kLoadFirst,
  // What goes wrong only in these is a warning.
  kLatePeek,
  kSaveBetween,
  kSaveAtEnd,
};
const Names& step_names();
// "after a break".
std::string in_words(Step step);

// The key `never` takes this beside the steps: an instance that has resumed runs the next epoch
// too.
constexpr const char* kEpochAfterResume = "epoch-after-resume";
// The hint that adds `name` to that key.
std::string hint_at_never(const harness::Contract& contract, std::string_view condition,
                          const std::string& name);

// The contract keys that both kinds have, and what they say.
std::vector<harness::ContractKey> loop_keys();
struct LoopTerms {
  explicit LoopTerms(const harness::Contract& contract);

  bool is_alone;  // it is for a single process
  bool shuffles;
  bool follows_global_seed;
  bool keeps_batches;
  bool goes_on_after_resume;
  int64_t max_size;
};

struct Plan {
  int64_t world = 1;
  int64_t seed = 0;
  int64_t epoch = 0;
  int64_t epochs = 1;      // how many one instance runs: `epoch`, then 0, 1, 2 and so on
  int64_t stop_after = 1;  // items before a state is saved, or before a break
  int64_t rng_seed = 0;
  Ints hash_seeds = {1, 2};
  std::array<Step, 2> steps = {};  // for another instance, in turn

  // `own` with the names of the fields above.
  static Names with_fields(Names own);
  // Left out, `epochs` is as many as a dataset of this size can afford.
  static Plan read(const harness::Fields& fields, int64_t size);
  // Adds every field but the world.
  void write(Json& data) const;
  std::string describe() const;

  bool has_only_next_step() const { return steps[0] == Step::kNone && steps[1] != Step::kNone; }
  // Keeps the epochs and steps to what a dataset of this size can afford.
  void fit_to(int64_t size);
  // Seeds and epochs in this range don't collide by a generator's design, as -1 and 1 do.
  bool is_small() const;
};

// `data` with some fields replaced.
Json with(Json data, const Json& changes);

// The first job runs the plan. The second repeats its start on fresh instances, under other hash
// seeds, and other global seeds unless it may follow those. `task` holds the kind's own part, and a
// rank is due about `share` indices.
std::vector<Job> plan_jobs(const Plan& plan, const Json& task, int64_t size, int64_t share,
                           const Scope& scope, const LoopTerms& terms);

// A job whose ranks say whether the subject raised, instead of what it yielded.
Job refusal_job(const Plan& plan, const Json& task, int64_t rank_offset);

// Fewer cases for a large dataset that the user has pinned.
int64_t affordable_cases(int64_t size, const Scope& scope);

// For Kind::skipped and Kind::hints.
harness::Declarations skipped_steps(const harness::Trial& trial);
Names hint_at_size(int64_t size, const harness::Contract& contract);

}  // namespace rankcheck::properties::sampler
