# How every rankcheck target is built.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

# Headers are included as <rankcheck/FOLDER/NAME.h>, in the build as when installed.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/rankcheck)
foreach(folder compat reference impl harness properties tools)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/include/rankcheck/${folder}
       SYMBOLIC)
endforeach()

add_library(rankcheck_base INTERFACE)
target_include_directories(rankcheck_base INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(rankcheck_base INTERFACE cxx_std_20)
target_link_libraries(rankcheck_base INTERFACE Libtorch::cpu rankcheck_fmt Threads::Threads)

# What ./run builds: everything but the tests.
add_custom_target(rankcheck_product)
if(PROJECT_IS_TOP_LEVEL)
  add_custom_target(product DEPENDS rankcheck_product)
endif()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cpp CONTENT "")
add_library(rankcheck_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(rankcheck_precompiled PRIVATE rankcheck_base nlohmann_json::nlohmann_json)
target_precompile_headers(rankcheck_precompiled PRIVATE <rankcheck/precompiled.h>)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/cmake/precompiled.h
     ${PROJECT_BINARY_DIR}/include/rankcheck/precompiled.h SYMBOLIC)

# Gives TARGET the precompiled header. GCC reuses it only under the flags it was made with, so
# executables are compiled with -fPIC as well.
function(rankcheck_precompile target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE -fPIC)
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
  target_precompile_headers(${target} REUSE_FROM rankcheck_precompiled)
endfunction()

# rankcheck_library(NAME [LINK ...] [TEST_LINK ...])
# The library rankcheck::NAME from every .cc file below this folder, and NAME_test from the
# *_test.cc files among them. A *_main.cc file is a program of its own and is left out.
function(rankcheck_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "LINK;TEST_LINK")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  set(tests ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  list(FILTER sources EXCLUDE REGEX "_(test|main)\\.cc$")

  add_library(rankcheck_${name} STATIC ${sources})
  add_library(rankcheck::${name} ALIAS rankcheck_${name})
  set_target_properties(rankcheck_${name} PROPERTIES EXPORT_NAME ${name})
  target_link_libraries(rankcheck_${name} PUBLIC rankcheck_base ${ARG_LINK})
  rankcheck_precompile(rankcheck_${name})

  # Most of a file's compile time goes on templates that its neighbours need too, so each folder is
  # compiled as one. Names in anonymous namespaces must therefore differ within a folder.
  # Relative paths let clones share the compiler cache.
  set_target_properties(rankcheck_${name} PROPERTIES
    UNITY_BUILD ${RANKCHECK_UNITY} UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()

  if(RANKCHECK_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE
      rankcheck_${name} ${ARG_TEST_LINK} RapidCheck::rapidcheck GTest::gmock GTest::gtest_main)
    rankcheck_precompile(${name}_test)
    add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
  endif()
endfunction()

# Registers each *_test.py file with ctest.
function(rankcheck_python_tests)
  foreach(folder ci docs examples golden harness impl properties python tools)
    file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*_test.py)
    foreach(test ${tests})
      add_test(NAME ${test} COMMAND ${Python_EXECUTABLE} -m pytest -q ${test}
               WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
      set_tests_properties(${test} PROPERTIES ENVIRONMENT_MODIFICATION
        "PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin;PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python")
    endforeach()
  endforeach()
  # By far the longest, so it starts first.
  set_tests_properties(properties/subjects_test.py PROPERTIES COST 1000 TIMEOUT 3000)
endfunction()
