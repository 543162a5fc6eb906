// Internal. The drivers of C++ subjects.
#pragma once

#include <rankcheck/native/rank/subject.h>
#include <rankcheck/properties/given_parts.h>
#include <rankcheck/properties/loss.h>
#include <rankcheck/properties/sampler.h>
#include <rankcheck/properties/tensor_function.h>

namespace rankcheck::native {

// Drives C++ subjects over tensors: the counterpart of rankcheck._worker.drivers.tensor.
//
// A task has "calls", "options" for the subject, "group" if one is passed, and "world" for the
// local form. A call has "inputs", which are views; "track" if they require a gradient; a "mode"
// unless it is made as in training; and an "upstream" view if there is a backward pass, with
// "split", "dim" and "dense" if the result is a list.
NativeSubject tensor_subject(RankFunction function);
NativeSubject tensor_subject(WorldFunction function);

// Drives C++ losses: the counterpart of rankcheck._worker.drivers.loss.
//
// A task has the "weight" of a linear model, the roles of the "inputs", a "seed", and "runs". A run
// is the steps of one fresh loss, and a step has a tensor for every input. Features pass through
// the model. The answers to all "steps" come in one list. Each has the "parameters" as name and
// size, their "gradient" as one float64 vector, and the float "dtypes" that the loss worked in.
//
// The task of the one process says that it is "alone". If it has a "nudge", its answers add whether
// the loss was "finite", the gradient once the weight is "nudged" by a rounding error, the "others"
// that came of repeating the step with other seeds, and whether the loss "draws" random numbers.
NativeSubject loss_subject(LossFunction loss, std::vector<at::Tensor> parameters = {});

// Drives C++ samplers.
// Throws UsageError for an unknown name in `takes`.
NativeSubject sampler_subject(SamplerSubject subject);

// Drives a C++ test's body: the counterpart of rankcheck._worker.drivers.test.
// properties/test/jobs.h describes the tasks and the answers.
NativeSubject test_subject(const Declared& inputs, const Body& body);

// For the body that is running on this rank. They throw std::logic_error if none is.
void note_assertion(const char* name, const c10::IValue& value, const std::string& where,
                    Json options);
void note_assumption(bool condition);

// As Python would write it.
std::string code_of(const c10::IValue& value);

}  // namespace rankcheck::native
