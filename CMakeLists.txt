cmake_minimum_required(VERSION 3.24)
project(rankcheck VERSION 0.1.0 LANGUAGES CXX)

option(RANKCHECK_TESTS "Build rankcheck's own tests" ${PROJECT_IS_TOP_LEVEL})
option(RANKCHECK_PYTHON "Build the compiled part of the Python package" ${PROJECT_IS_TOP_LEVEL})

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Dependencies)
include(Targets)

add_subdirectory(compat)
add_subdirectory(reference)
add_subdirectory(impl)
add_subdirectory(harness)
add_subdirectory(properties)
add_subdirectory(python)
add_subdirectory(tools)

if(RANKCHECK_TESTS)
  rankcheck_python_tests()
endif()
