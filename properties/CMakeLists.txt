rankcheck_library(properties plain LINK rankcheck_harness)
set_source_files_properties(judges_test.cc script/launch_test.cc PROPERTIES
  COMPILE_DEFINITIONS RANKCHECK_TEST_PYTHON="${Python_EXECUTABLE}")
