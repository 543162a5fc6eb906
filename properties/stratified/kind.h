// Internal. The kind `stratified`.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

const harness::Kind& stratified_kind();

}  // namespace rankcheck::properties
