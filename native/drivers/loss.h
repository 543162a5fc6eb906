// Internal. Drives C++ losses: the counterpart of rankcheck._worker.drivers.loss.
//
// A task has the "weight" of a linear model, the roles of the "inputs", a "seed", and "steps", each
// a tensor for every input. Features pass through the model. The answer to a step has the
// "parameters" as name and size, their "gradient" as one float64 vector, and the float "dtypes"
// that the loss worked in.
//
// The task of the one process also has a "nudge". Its answers add whether the loss was "finite",
// the gradient once the weight is "nudged" by a rounding error, the "others" that came of repeating
// the step with other seeds, and whether the loss "draws" random numbers.
#pragma once

#include <rankcheck/native/rank/subject.h>
#include <rankcheck/properties/loss.h>

namespace rankcheck::native {

NativeSubject loss_subject(LossFunction loss, std::vector<at::Tensor> parameters = {});

}  // namespace rankcheck::native
