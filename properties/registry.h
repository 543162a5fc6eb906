// Internal. Every kind of subject.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

const std::vector<const harness::Kind*>& kinds();

// Throws UsageError, with the nearest name.
const harness::Kind& kind_named(std::string_view name);

}  // namespace rankcheck::properties
