// Internal. A collective's results, as fixtures keep them.
#pragma once

#include <rankcheck/harness/model/recorder.h>

namespace rankcheck::properties {

const harness::Recorder& collective_recorder(const std::string& name);

}  // namespace rankcheck::properties
