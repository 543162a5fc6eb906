// Internal. The kind `backend`.
#pragma once

#include <rankcheck/harness/kind.h>

namespace rankcheck::properties {

const harness::Kind& backend_kind();

}  // namespace rankcheck::properties
