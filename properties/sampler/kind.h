// Internal. The kind `sampler`.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

const harness::Kind& sampler_kind();

}  // namespace rankcheck::properties
