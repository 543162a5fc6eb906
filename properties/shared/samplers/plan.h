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

struct Plan {
  int64_t world = 1;
  int64_t seed = 0;
  int64_t epoch = 0;
  int64_t epochs = 1;      // how many one instance runs: `epoch`, then 0, 1, 2 and so on
  int64_t stop_after = 1;  // items before a state is saved
  int64_t rng_seed = 0;
  Ints hash_seeds;

  // `own` with the names of the fields above.
  static Names with_fields(Names own);
  // Left out, `epochs` is as many as a dataset of this size can afford.
  static Plan read(const harness::Fields& fields, int64_t size);
  // Adds every field but the world.
  void write(Json& data) const;

  // Seeds and epochs in this range don't collide by a generator's design, as -1 and 1 do.
  bool is_small() const;
  std::string describe() const;
};

// How many epochs a generated case runs, unless it is a long run.
int64_t usual_epochs(int64_t size);

void draw_plan(Json& data, int64_t size, Draw& draw);
void shrink_plan(const Json& data, std::vector<Json>& shrinks);

// `data` with some fields replaced.
Json with(Json data, const Json& changes);

// The fields that a case can't vary: those of `defaults` that the subject has no argument for, at
// their default or at the value that --arg gave.
Json forced_fields(const Scope& scope, const Json& defaults);
std::string conflict_with(const Json& forced, const Json& data, const Scope& scope);

// The first job runs the plan. The second repeats its start on fresh instances, under other global
// and hash seeds. `task` holds the kind's own part, and a rank is due about `share` indices.
std::vector<Job> plan_jobs(const Plan& plan, const Json& task, int64_t size, int64_t share,
                           const Scope& scope);

// A job whose ranks say whether the subject raised, instead of what it yielded.
Job refusal_job(const Plan& plan, const Json& task, int64_t rank_offset);

// Fewer cases for a large dataset that the user has pinned.
int64_t affordable_cases(int64_t size, const Scope& scope);

}  // namespace rankcheck::properties::sampler
