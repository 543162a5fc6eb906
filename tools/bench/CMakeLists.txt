# The programs that collectives.py runs.
function(rankcheck_bench_program name)
  add_executable(rankcheck-bench-${name} ${name}_main.cc)
  target_link_libraries(rankcheck-bench-${name} PRIVATE ${ARGN})
  set_target_properties(rankcheck-bench-${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  add_dependencies(rankcheck_product rankcheck-bench-${name})
endfunction()

rankcheck_bench_program(shm rankcheck_impl)
rankcheck_precompile(rankcheck-bench-shm torch)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  rankcheck_bench_program(mpi MPI::MPI_CXX)
endif()
