// Internal. What varies in the cases of a backend.
#pragma once

#include <rankcheck/properties/backend/case.h>

namespace rankcheck::properties {

harness::Space backend_space(const harness::Scope& scope);

}  // namespace rankcheck::properties
