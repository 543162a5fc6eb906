cmake_minimum_required(VERSION 3.24)
project(rankcheck VERSION 0.2.0 LANGUAGES CXX)

option(RANKCHECK_TESTS "Build rankcheck's own tests" ${PROJECT_IS_TOP_LEVEL})
option(RANKCHECK_UNITY "Compile many files as one; OFF is quicker for small edits" ON)
option(RANKCHECK_NATIVE "Build the native part too, if there is a libtorch for it" ON)
option(RANKCHECK_PYTHON "Build the compiled part of the Python package" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# In front, because a project that fetches this one may have modules of the same names.
list(PREPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Dependencies)
include(Targets)
include(RankcheckAddCheck)

# The checker, which needs no libtorch.
add_subdirectory(reference)
add_subdirectory(harness)
add_subdirectory(properties)
add_subdirectory(tools/command)

if(rankcheck_has_native)
  add_subdirectory(compat)
  add_subdirectory(reference/torch)
  add_subdirectory(impl)
  add_subdirectory(native)
  if(PROJECT_IS_TOP_LEVEL)
    add_subdirectory(tools/bench)
  endif()
endif()
add_subdirectory(python)

if(PROJECT_IS_TOP_LEVEL)
  include(Install)
endif()
if(RANKCHECK_TESTS)
  add_subdirectory(golden)
  rankcheck_python_tests()
endif()
