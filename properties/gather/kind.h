// Internal. The kind `gather`.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

const harness::Kind& gather_kind();

}  // namespace rankcheck::properties
