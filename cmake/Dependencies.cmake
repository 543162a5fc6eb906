if(RANKCHECK_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.10 COMPONENTS Interpreter)
endif()
set(Libtorch_ADVICE "rankcheck builds against torch 2.14 or later. Set Python_EXECUTABLE to a \
Python that has it, or Libtorch_ROOT to a libtorch. To check code under an older torch, install \
rankcheck in an environment of its own and name the older one with --python.")
find_package(Libtorch 2.14 REQUIRED)
find_package(Threads REQUIRED)

include(RankcheckLibraries)
list(APPEND CMAKE_PREFIX_PATH ${Libtorch_PREFIX})  # In conda, the other libraries are there too.
rankcheck_need(CLI11 libcli11-dev cli11 2.1)
rankcheck_need(hwy libhwy-dev libhwy 1.0)
rankcheck_need(nlohmann_json nlohmann-json3-dev nlohmann_json 3.11)
rankcheck_need(RapidCheck librapidcheck-dev rapidcheck)
rankcheck_need(tomlplusplus libtomlplusplus-dev tomlplusplus 3.3)

# PyPI's torch ships the headers of its own fmt, which no other fmt library can serve.
add_library(rankcheck_fmt INTERFACE)
if(EXISTS ${Libtorch_INCLUDE_DIR}/fmt/format.h AND NOT EXISTS ${Libtorch_LIBRARY_DIR}/libfmt.so)
  set(rankcheck_links_fmt OFF)
  target_compile_definitions(rankcheck_fmt INTERFACE FMT_HEADER_ONLY)
else()
  set(rankcheck_links_fmt ON)
  rankcheck_need(fmt libfmt-dev fmt)
  target_link_libraries(rankcheck_fmt INTERFACE fmt::fmt)
endif()

if(RANKCHECK_TESTS)
  rankcheck_need(GTest "libgtest-dev libgmock-dev" gtest)
  enable_testing()
endif()

rankcheck_describe_missing(missing)
if(missing)
  message(FATAL_ERROR "${missing}")
endif()

find_program(RANKCHECK_CCACHE ccache)
if(RANKCHECK_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${RANKCHECK_CCACHE})
endif()
