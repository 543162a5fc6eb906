// Internal. What a script's ranks have made of the gradients that they got from their own batches.
#pragma once

#include <rankcheck/properties/script/gap.h>

namespace rankcheck::properties::script {

// It is known only where the gradient of one process is a sum of the ranks' own, and has another
// direction than what their optimizers get.
enum class Mixture {
  kUnknown,
  kUnequal,    // That is a sum of them too, with other weights.
  kUnreduced,  // That is no sum of them, as when each shard has only one rank's.
};

// `joined` is against the one process that has all the ranks' batches.
Mixture mixture_of(const Gap& joined);

}  // namespace rankcheck::properties::script
