// Internal. Reads a user's file of labels. docs/samplers.md lists the forms that it may take.
#pragma once

#include <rankcheck/harness/data/json.h>

namespace rankcheck::properties::stratified {

// A list of integers or strings, one for each sample, from the bytes of a text, CSV, JSON or .npy
// file. `column` is a name, a position from 1, or empty. Any input gives labels or a UsageError
// that names the cause.
harness::Json read_labels(std::string_view bytes, std::string_view column);

}  // namespace rankcheck::properties::stratified
