# Only its headers are used: config/toml.cc says why.
find_path(TomlPlusPlus_INCLUDE_DIR toml++/toml.h REQUIRED)

rankcheck_library(tools LINK rankcheck_properties rankcheck_impl CLI11::CLI11)
target_include_directories(rankcheck_tools SYSTEM PRIVATE ${TomlPlusPlus_INCLUDE_DIR})
set_source_files_properties(command_line.cc PROPERTIES
  COMPILE_DEFINITIONS RANKCHECK_VERSION="${PROJECT_VERSION}")
set_source_files_properties(own_python.cc PROPERTIES
  COMPILE_DEFINITIONS RANKCHECK_BUILD_PYTHON="${Python_EXECUTABLE}")

add_executable(rankcheck_command rankcheck_main.cc)
add_executable(rankcheck::command ALIAS rankcheck_command)
set_target_properties(rankcheck_command PROPERTIES
  OUTPUT_NAME rankcheck RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(rankcheck_command PRIVATE rankcheck_tools)
add_dependencies(rankcheck_product rankcheck_command)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(bench)
endif()
