# How every rankcheck target is built.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

# Headers are included as <rankcheck/FOLDER/NAME.h>, in the build as when installed. Two folders are
# published under the names of others, so they have an include root of their own.
function(rankcheck_link_folder root name folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${root}/rankcheck)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/${root}/rankcheck/${name}
       SYMBOLIC)
endfunction()
foreach(folder cmake compat reference impl harness native properties tools)
  rankcheck_link_folder(include ${folder} ${folder})
endforeach()
rankcheck_link_folder(published/include properties native/api)
rankcheck_link_folder(published/include reference reference/torch)

# What ./run builds: the checker, or everything but the tests.
add_custom_target(rankcheck_checker)
add_custom_target(rankcheck_product)
add_dependencies(rankcheck_product rankcheck_checker)
if(PROJECT_IS_TOP_LEVEL)
  add_custom_target(checker DEPENDS rankcheck_checker)
  add_custom_target(product DEPENDS rankcheck_product)
endif()

# Every target stands on one of two bases, `plain` or `torch`, each with its precompiled header.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cpp CONTENT "")
function(rankcheck_base base)
  add_library(rankcheck_${base} INTERFACE)
  target_link_libraries(rankcheck_${base} INTERFACE ${ARGN})
  add_library(rankcheck_precompiled_${base} OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
  target_link_libraries(rankcheck_precompiled_${base} PRIVATE
    rankcheck_${base} nlohmann_json::nlohmann_json)
  target_precompile_headers(rankcheck_precompiled_${base} PRIVATE
    <rankcheck/cmake/precompiled_${base}.h>)
endfunction()

rankcheck_base(plain fmt::fmt Threads::Threads)
# A first check waits for the checker to compile, and then mostly for its ranks. The oracle is the
# exception: it has the loops over elements.
set(rankcheck_quick_to_compile $<$<CONFIG:Release>:-O1>)
target_compile_options(rankcheck_precompiled_plain PRIVATE ${rankcheck_quick_to_compile})
target_compile_features(rankcheck_plain INTERFACE cxx_std_20)
target_include_directories(rankcheck_plain INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include> $<INSTALL_INTERFACE:include>)

if(rankcheck_has_native)
  rankcheck_base(torch Libtorch::cpu rankcheck_plain)
  target_include_directories(rankcheck_torch INTERFACE
    $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/published/include>)
  # PyPI's torch ships the headers of its own fmt, which no other fmt library can serve.
  if(EXISTS ${Libtorch_INCLUDE_DIR}/fmt/format.h AND NOT EXISTS ${Libtorch_LIBRARY_DIR}/libfmt.so)
    target_compile_definitions(rankcheck_torch INTERFACE FMT_HEADER_ONLY)
  endif()
endif()

# Gives TARGET the precompiled header of BASE. GCC reuses it only under the flags it was made with,
# so executables are compiled with -fPIC as well.
function(rankcheck_precompile target base)
  if(target STREQUAL rankcheck_oracle)
    return()
  elseif(base STREQUAL plain)
    target_compile_options(${target} PRIVATE ${rankcheck_quick_to_compile})
  endif()
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE -fPIC)
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
  target_precompile_headers(${target} REUSE_FROM rankcheck_precompiled_${base})
endfunction()

# rankcheck_library(NAME BASE [EXCEPT regex] [LINK ...] [TEST_LINK ...])
# The library rankcheck_NAME from every .cc file below this folder, and NAME_test from the
# *_test.cc files among them. A *_main.cc file is a program of its own and is left out.
function(rankcheck_library name base)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "EXCEPT" "LINK;TEST_LINK")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
  if(ARG_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCEPT})
  endif()
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  set(tests ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  list(FILTER sources EXCLUDE REGEX "_(test|main)\\.cc$")

  add_library(rankcheck_${name} STATIC ${sources})
  target_link_libraries(rankcheck_${name} PUBLIC rankcheck_${base} ${ARG_LINK})
  rankcheck_precompile(rankcheck_${name} ${base})

  # Most of a file's compile time goes on templates that its neighbours need too. So each of the
  # checker's libraries is compiled as one file, and so is each folder of the native part. Names in
  # anonymous namespaces must differ within those. Relative paths let clones share the compiler cache.
  set_target_properties(rankcheck_${name} PROPERTIES
    UNITY_BUILD ${RANKCHECK_UNITY} UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
  foreach(source ${sources})
    set(group ${name})
    if(base STREQUAL torch)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME group)
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()

  if(RANKCHECK_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE
      rankcheck_${name} ${ARG_TEST_LINK} RapidCheck::rapidcheck GTest::gmock GTest::gtest_main)
    rankcheck_precompile(${name}_test ${base})
    add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
  endif()
endfunction()

# Makes the library NAME public, as rankcheck::AS.
function(rankcheck_publish name as)
  add_library(rankcheck::${as} ALIAS rankcheck_${name})
  set_target_properties(rankcheck_${name} PROPERTIES EXPORT_NAME ${as})
endfunction()

# A test that gives its arguments to pytest.
function(rankcheck_pytest name)
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -m pytest -q ${ARGN}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # Conda's OpenMP would set itself up again in each of thousands of forks, which use one thread.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT KMP_INIT_AT_FORK=FALSE ENVIRONMENT_MODIFICATION
    "PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin;PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python")
endfunction()

# Registers each *_test.py file with ctest. Some are one test, so that one server imports torch for
# them all.
function(rankcheck_python_tests)
  set(catalogue properties/faulty_test.py properties/sound_test.py properties/reports_test.py)
  rankcheck_pytest(catalogue/scripts ${catalogue} -k script/)
  rankcheck_pytest(catalogue/others ${catalogue} -k "not script/")
  set(joined "^(properties/script|harness/containment|harness/sim|tools/command)/.*")
  foreach(folder ci docs examples golden harness impl properties python tools)
    file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*_test.py)
    list(REMOVE_ITEM tests ${catalogue})
    list(TRANSFORM tests REPLACE ${joined} "\\1")
    list(REMOVE_DUPLICATES tests)
    foreach(test ${tests})
      rankcheck_pytest(${test} ${test})
    endforeach()
  endforeach()
  # ci/test puts them there.
  set_property(TEST python/rankcheck/trainers_test.py properties/test/given_test.py
    APPEND PROPERTY ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_append:${PROJECT_BINARY_DIR}/trainers)
  # By far the longest, so they start first.
  set_tests_properties(catalogue/scripts catalogue/others properties/script
    PROPERTIES COST 1000 TIMEOUT 5400)
  set_tests_properties(harness/containment harness/sim tools/command PROPERTIES COST 500)
endfunction()
