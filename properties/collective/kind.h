// Internal. The kinds `all_gather`, `all_reduce`, `reduce_scatter` and `all_to_all`.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

// Throws UsageError for any other name.
const harness::Kind& collective_kind(const std::string& name);

}  // namespace rankcheck::properties
