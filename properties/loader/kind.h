// Internal. The kind `loader`.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

const harness::Kind& loader_kind();

}  // namespace rankcheck::properties
