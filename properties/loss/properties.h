// Internal. What a loss is held to.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

std::vector<harness::PropertyInfo> loss_properties();
std::vector<harness::Outcome> judge_loss(const harness::Trial& trial);

}  // namespace rankcheck::properties
