// Internal.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

const harness::Kind& test_kind();

}  // namespace rankcheck::properties
