// Internal. Drives C++ losses: the counterpart of rankcheck._worker.drivers.loss.
//
// A task has the "weight" of a linear model, the roles of the "inputs", a "seed", and "runs". A run
// is the steps of one fresh loss, and a step has a tensor for every input. Features pass through
// the model. The answers to all "steps" come in one list. Each has the "parameters" as name and
// size, their "gradient" as one float64 vector, and the float "dtypes" that the loss worked in.
//
// The task of the one process says that it is "alone". If it has a "nudge", its answers add whether
// the loss was "finite", the gradient once the weight is "nudged" by a rounding error, the "others"
// that came of repeating the step with other seeds, and whether the loss "draws" random numbers.
#pragma once

#include <rankcheck/native/rank/subject.h>
#include <rankcheck/properties/loss.h>

namespace rankcheck::native {

NativeSubject loss_subject(LossFunction loss, std::vector<at::Tensor> parameters = {});

}  // namespace rankcheck::native
