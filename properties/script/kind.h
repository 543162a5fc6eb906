// Internal. A whole training script, unmodified.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

const harness::Kind& script_kind();

}  // namespace rankcheck::properties
