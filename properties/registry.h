// Internal. Every kind of subject.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

const std::vector<const harness::Kind*>& kinds();

// Throws UsageError, with the nearest name.
const harness::Kind& kind_named(std::string_view name);

// Each is in its folder's kind.cc.
const harness::Kind& script_kind();
const harness::Kind& test_kind();
const harness::Kind& gather_kind();
const harness::Kind& backend_kind();
const harness::Kind& loader_kind();
const harness::Kind& sampler_kind();
const harness::Kind& stratified_kind();
const harness::Kind& loss_kind();
const harness::Kind& collective_kind(const std::string& name);

}  // namespace rankcheck::properties
