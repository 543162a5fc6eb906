if(RANKCHECK_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.10 COMPONENTS Interpreter)
endif()
find_package(Libtorch REQUIRED)
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(hwy 1.0 REQUIRED)

# PyPI's torch ships the headers of its own fmt, which no other fmt library can serve.
add_library(rankcheck_fmt INTERFACE)
if(EXISTS ${Libtorch_INCLUDE_DIR}/fmt/format.h AND NOT EXISTS ${Libtorch_INCLUDE_DIR}/../lib/libfmt.so)
  target_compile_definitions(rankcheck_fmt INTERFACE FMT_HEADER_ONLY)
else()
  find_package(fmt REQUIRED)
  target_link_libraries(rankcheck_fmt INTERFACE fmt::fmt)
endif()

# Distributions disagree on RapidCheck's CMake package; its files are the same everywhere.
find_path(RapidCheck_INCLUDE_DIR rapidcheck.h REQUIRED)
find_library(RapidCheck_LIBRARY rapidcheck REQUIRED)
add_library(RapidCheck::rapidcheck UNKNOWN IMPORTED GLOBAL)
set_target_properties(RapidCheck::rapidcheck PROPERTIES
  IMPORTED_LOCATION ${RapidCheck_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${RapidCheck_INCLUDE_DIR})

if(RANKCHECK_TESTS)
  find_package(GTest REQUIRED)
  enable_testing()
endif()

find_program(RANKCHECK_CCACHE ccache)
if(RANKCHECK_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${RANKCHECK_CCACHE})
endif()
