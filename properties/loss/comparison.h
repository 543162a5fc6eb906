// Internal. One step's gradient on the ranks beside that of one process, and how far rounding alone
// may part them.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/properties/shared/gradients.h>

namespace rankcheck::properties {

struct Comparison {
  enum State {
    kComparable,
    kNotFinite,        // on one process
    kRandom,           // one process does not repeat itself
    kOtherParameters,  // the loss's own parameters depend on the world size
  } state = kComparable;
  std::vector<Gradients> parameters;  // the model's first, each as the mean of the ranks'
  // The coarsest dtype that the loss works in, and one that only the ranks use.
  std::string precision;
  std::string ranks_precision;
  // The distance that rounding explains: at `precision`, and if all were float64.
  double allowed = 0;
  double allowed_in_float64 = 0;
  // The loss draws random numbers, though they were not seen to matter.
  bool draws = false;
  // False if no rank made a collective in the loss's forward pass.
  bool communicates = false;

  double length() const;  // of the whole one-process gradient
  double distance(double factor) const;
};

// One for each step of the case, and then one for its ordinary batch, if it has that.
std::vector<Comparison> compare_steps(const harness::Observation& observation);

}  // namespace rankcheck::properties
