// Internal. The results of a sampler of either kind, as fixtures keep them.
#pragma once

#include <rankcheck/harness/model/recorder.h>

namespace rankcheck::properties {

const harness::Recorder& sampler_recorder();
const harness::Recorder& stratified_recorder();

}  // namespace rankcheck::properties
