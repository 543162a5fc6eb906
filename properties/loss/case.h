// Internal. A case of the kind `loss`, and the jobs that it becomes.
#pragma once

#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

constexpr int64_t kMaxRows = 1 << 14;
constexpr int64_t kMaxWidth = 256;
constexpr int64_t kMaxSteps = 100;

struct LossTerms {
  explicit LossTerms(const harness::Scope& scope);

  enum Role { kFeatures, kLabels, kBinary };
  std::vector<Role> inputs;
  harness::Dtype dtype;
  bool is_scaled_down;  // by the world size
  int64_t min_rows;
  int64_t steps;
  bool finds_unused;
  // The label that it ignores: as declared, or as it was seen to on one process.
  std::optional<int64_t> ignored;
};

// A tensor for each of the loss's inputs.
using Batch = harness::Arrays;

struct LossCase {
  harness::Ints rows = {2, 2};  // for each rank
  int64_t width = 3;            // of the features
  // Saved cases name their values by this, so it must give the same ones in every release.
  int64_t seed = 0;
  int64_t steps = 1;         // that one loss takes in a row
  bool rows_change = false;  // from step to step
  // For each rank, how many of its first rows have the ignored label. Empty: none has any.
  harness::Ints ignored;

  static LossCase read(const harness::Json& data);
  harness::Json write() const;
  std::string describe() const;

  int64_t world() const { return std::ssize(rows); }
  bool has_equal_rows() const { return std::ranges::count(rows, rows[0]) == world(); }

  // Unless the case is one itself, a fresh loss then takes a step with an ordinary batch: several
  // rows, as many on every rank, and none ignored. That tells a fault that needs unequal rows from
  // one that doesn't, and a true ratio from the chance of a tiny batch.
  std::optional<LossCase> ordinary() const;

  // The whole batch of a step.
  Batch batch(int64_t step, const LossTerms& terms) const;
  // The task of one process. Each of `runs` is the steps of one fresh loss.
  harness::Json task_alone(const std::vector<std::vector<Batch>>& runs,
                           const LossTerms& terms) const;
  // One process on the whole batch; then, in a world of several, the ranks on their parts.
  std::vector<harness::Job> jobs(const LossTerms& terms) const;
};

// The case as it is in a later step: each rank has its neighbour's rows, and any that has some has
// more.
LossCase at_step(LossCase c, int64_t step);

}  // namespace rankcheck::properties
