// Internal. A case of the kind `loss`, and the jobs that it becomes.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

struct LossCase {
  harness::Ints rows;  // for each rank
  int64_t width = 3;   // of the features
  // Saved cases name their values by this, so it must give the same ones in every release.
  int64_t seed = 0;

  static LossCase read(const harness::Json& data);
  harness::Json write() const;

  int64_t world() const { return std::ssize(rows); }
  bool has_empty_rank() const { return std::ranges::count(rows, 0) > 0; }
  bool has_equal_rows() const { return std::ranges::count(rows, rows[0]) == world(); }

  // The rows of each step. The first is the case's own. Unless that is an ordinary batch, with
  // several rows and as many on every rank, an ordinary one follows: it tells a fault that needs
  // unequal rows from one that doesn't, and a true ratio from the chance of a tiny batch.
  std::vector<harness::Ints> steps() const;

  // One process on the whole batch; then, in a world of several, the ranks on their parts.
  std::vector<harness::Job> jobs(const harness::Contract& contract) const;
};

}  // namespace rankcheck::properties
