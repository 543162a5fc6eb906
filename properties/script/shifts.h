// Internal. The probes that move a model's output in an evaluation, and the numbers that follow.
#pragma once

#include <rankcheck/properties/script/probes.h>
#include <rankcheck/properties/script/shards.h>

namespace rankcheck::properties::script {

// How far each number has moved. One whose line is gone has moved by NaN.
using Shifts = std::map<Column, double>;

struct Move {
  enum Side { kNeither, kOwn, kOther };
  enum Batches { kFirst, kSecond, kLastButOne, kLast, kAll };

  std::string what;  // which names its probe
  Side side = kNeither;
  Batches batches = kFirst;
  int64_t way = 0;
  std::optional<int64_t> row;  // the only one to move, and only where there is padding
  bool is_frozen = false;      // every batch has the same samples
};

class Mover {
 public:
  static constexpr int64_t kWays = 3;  // in which the worker can move an output

  Mover(const harness::Trial& trial, const std::vector<Sharded>& sharded)
      : trial_(trial), sharded_(sharded), plain_(*trial.last(harness::Role::kCase)) {}

  // Leaves out the numbers that move by themselves, as a time does. Throws Wanted until its runs
  // have been made, and Unjudged if they show nothing.
  Shifts shifts(const Move& move) const;

 private:
  Probe probe_for(const Move& move) const;
  const harness::Run& run_for(const Move& move) const;

  const harness::Trial& trial_;
  const std::vector<Sharded>& sharded_;
  const harness::Run& plain_;
};

}  // namespace rankcheck::properties::script
