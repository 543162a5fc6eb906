rankcheck_library(impl LINK rankcheck_compat hwy::hwy TEST_LINK rankcheck_reference)

# At -O2, GCC vectorizes only the loops that cost it nothing.
set_source_files_properties(distributed_sampler.cc internal/permutation.cc internal/shuffle.cc
  PROPERTIES COMPILE_OPTIONS -O3)
