// Internal. What a launcher puts in the environment of a rank that we start ourselves.
#pragma once

#include <rankcheck/properties/script/case.h>

namespace rankcheck::properties::script {

// Torchrun's, but for MASTER_PORT, which differs from run to run. A `scheduler` of "SLURM" or
// "OMPI" adds its own. Some trainers act otherwise when they find those, so it is null for most
// scripts.
Json variables_of(const ScriptCase& c, int64_t rank, const Json& scheduler);

}  // namespace rankcheck::properties::script
