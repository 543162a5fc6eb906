// Internal. Drives C++ samplers.
#pragma once

#include <rankcheck/native/rank/subject.h>
#include <rankcheck/properties/sampler.h>

namespace rankcheck::native {

// Throws UsageError for an unknown name in `takes`.
NativeSubject sampler_subject(SamplerSubject subject);

}  // namespace rankcheck::native
