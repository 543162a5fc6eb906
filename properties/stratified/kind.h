// Internal. The kind `stratified`.
#pragma once

#include <rankcheck/harness/kind.h>

namespace rankcheck::properties {

const harness::Kind& stratified_kind();

}  // namespace rankcheck::properties
