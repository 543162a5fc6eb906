// Internal. Drives C++ subjects over tensors: the counterpart of rankcheck._worker.drivers.tensor.
//
// A task has "calls", "options" for the subject, "group" if one is passed, and "world" for the
// local form. A call has "inputs", which are views; "track" if they require a gradient; a "mode"
// unless it is made as in training; and an "upstream" view if there is a backward pass, with
// "split", "dim" and "dense" if the result is a list.
#pragma once

#include <rankcheck/native/rank/subject.h>
#include <rankcheck/properties/tensor_function.h>

namespace rankcheck::native {

NativeSubject tensor_subject(RankFunction function);
NativeSubject tensor_subject(WorldFunction function);

}  // namespace rankcheck::native
