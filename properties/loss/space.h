// Internal. What varies in the cases of a loss.
#pragma once

#include <rankcheck/properties/loss/case.h>

namespace rankcheck::properties {

harness::Space loss_space(const harness::Scope& scope);

}  // namespace rankcheck::properties
