// Internal. The kind `sampler`.
#pragma once

#include <rankcheck/harness/kind.h>

namespace rankcheck::properties {

const harness::Kind& sampler_kind();

}  // namespace rankcheck::properties
