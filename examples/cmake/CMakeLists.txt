# A project that checks its gathers with rankcheck. Each is here twice, sound and faulty:
#
#   cmake -B build -DCMAKE_PREFIX_PATH=WHERE_RANKCHECK_IS_INSTALLED
#   cmake --build build
#   ctest --test-dir build -R Sound                        # passes
#   ctest --test-dir build -R Faulty --output-on-failure   # fails, and shows why
cmake_minimum_required(VERSION 3.24)
project(example LANGUAGES CXX)

set(RANKCHECK_URL "" CACHE STRING "A git repository to fetch rankcheck from, if it is not installed")
if(RANKCHECK_URL)
  include(FetchContent)
  FetchContent_Declare(rankcheck GIT_REPOSITORY ${RANKCHECK_URL} GIT_TAG main)
  FetchContent_MakeAvailable(rankcheck)
else()
  find_package(rankcheck 0.2 REQUIRED)
endif()
enable_testing()

# Python subjects are checked by the command.
rankcheck_add_check(NAME Sound.PythonGather KIND gather SUBJECT gathers.py:sound
  CONTRACT rows=equal gradient=local OPTIONS --cases 100 --max-world 3 --seed 1)
rankcheck_add_check(NAME Faulty.PythonGather KIND gather SUBJECT gathers.py:faulty
  CONTRACT rows=equal gradient=local OPTIONS --cases 100 --max-world 3 --seed 1)

# C++ subjects are checked inside a test program.
find_package(GTest REQUIRED)
include(GoogleTest)
add_executable(gathers_test gathers_test.cc)
target_link_libraries(gathers_test PRIVATE rankcheck::properties rankcheck::impl GTest::gtest_main)
gtest_add_tests(TARGET gathers_test)
