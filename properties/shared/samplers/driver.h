// Internal. Drives C++ samplers: the counterpart of rankcheck._worker.drivers.sampler.
#pragma once

#include <rankcheck/harness/model/subject.h>
#include <rankcheck/properties/sampler.h>

namespace rankcheck::properties {

// Throws UsageError for an unknown name in `takes`.
harness::NativeSubject sampler_subject(SamplerSubject subject);

}  // namespace rankcheck::properties
