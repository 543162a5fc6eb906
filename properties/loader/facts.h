// Internal. A loader's trial, as its properties read it.
#pragma once

#include <rankcheck/properties/loader/case.h>
#include <rankcheck/properties/shared/samplers/sharded_properties.h>

namespace rankcheck::properties::loader {

struct Facts : sampler::Facts {
  explicit Facts(const harness::Trial& trial);

  // What all workers of all ranks take in one step, in this job.
  int64_t step_of(size_t job) const;

  const Case& loader;
  const Terms& own_terms;
  int64_t workers = 0;  // that each rank had
};

}  // namespace rankcheck::properties::loader
