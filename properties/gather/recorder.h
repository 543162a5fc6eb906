// Internal. A gather's results, as fixtures keep them.
#pragma once

#include <rankcheck/harness/model/recorder.h>

namespace rankcheck::properties {

const harness::Recorder& gather_recorder();

}  // namespace rankcheck::properties
