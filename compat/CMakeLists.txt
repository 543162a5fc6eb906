rankcheck_library(compat torch)

# libtorch holds Gloo's code but usually not its headers, which ProcessGroupGloo.hpp includes.
if(NOT EXISTS ${Libtorch_INCLUDE_DIR}/gloo/context.h)
  target_include_directories(rankcheck_compat SYSTEM PRIVATE gloo_declarations)
endif()
