// Internal. The evaluations that a script's ranks have shared among them.
#pragma once

#include <rankcheck/properties/script/evaluations.h>

namespace rankcheck::properties::script {

// A teacher's forwards within a step are no evaluation, and there are seldom so many of them.
constexpr int64_t kLeastForwards = 3;

// The same evaluation on all ranks that make it.
struct Sharded {
  std::map<int64_t, const Evaluation*> ranks;

  const Evaluation& own() const { return *ranks.at(0); }
  // That of the last rank whose batches are not rank 0's.
  const Evaluation& other() const;
  // How many samples the ranks have drawn beyond the set's own.
  int64_t padding() const;
};

std::vector<Sharded> sharded_in(const History& history);

}  // namespace rankcheck::properties::script
