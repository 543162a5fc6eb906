// Internal. The kind `backend`.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

const harness::Kind& backend_kind();

}  // namespace rankcheck::properties
