# A project of its own, since libFuzzer needs Clang. ci/fuzz builds and runs it.
cmake_minimum_required(VERSION 3.24)
project(rankcheck_fuzz LANGUAGES CXX)

set(root ${PROJECT_SOURCE_DIR}/../..)
list(APPEND CMAKE_MODULE_PATH ${root}/cmake)
find_package(fmt REQUIRED)
find_package(RapidCheck REQUIRED)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)
include_directories(${root}/build/include)

# Each program takes from the library only what it uses.
file(GLOB sources ${root}/harness/data/*.cc ${root}/harness/model/*.cc ${root}/reference/*.cc
     ${root}/properties/shared/tensors/*.cc)
list(FILTER sources EXCLUDE REGEX "_test\\.cc$")
foreach(name harness/process/channel properties/collective/case properties/gather/case)
  list(APPEND sources ${root}/${name}.cc)
endforeach()
add_library(parsers STATIC ${sources})
target_link_libraries(parsers PUBLIC fmt::fmt RapidCheck::rapidcheck)

foreach(target fixture protocol)
  add_executable(${target}_fuzzer ${target}_main.cc)
  target_link_libraries(${target}_fuzzer PRIVATE parsers)
endforeach()
