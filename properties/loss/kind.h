// Internal. The kind `loss`.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

const harness::Kind& loss_kind();

}  // namespace rankcheck::properties
