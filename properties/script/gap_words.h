// Internal. Says how a script's gradient differs from that of one process, and what usually mends
// it.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/properties/script/gap.h>

namespace rankcheck::properties::script {

struct GapWords {
  const Gap& gap;
  const harness::Contract& contract;
  double scale;  // of the one process's gradient, as is due
  bool is_twin;

  // "the gradient is half of one process's".
  std::string difference() const;
  // " at lm_head, train.py:88", for the first module that the backward pass gets wrong.
  std::string first_place() const;

  // These are failures, each with a drawing of the error by module.
  harness::Outcome wrong() const;
  harness::Outcome wrongly_clipped() const;
  harness::Outcome unreduced() const;
  harness::Outcome unequally_weighted() const;
};

}  // namespace rankcheck::properties::script
