# Only its headers are used: config/toml.cc says why.
find_path(TomlPlusPlus_INCLUDE_DIR toml++/toml.h REQUIRED)

rankcheck_library(tools plain LINK rankcheck_properties CLI11::CLI11)
target_include_directories(rankcheck_tools SYSTEM PRIVATE ${TomlPlusPlus_INCLUDE_DIR})
set_source_files_properties(command_line.cc PROPERTIES
  COMPILE_DEFINITIONS RANKCHECK_VERSION="${PROJECT_VERSION}")
# A wheel is started by the Python that it is installed in, which may be another.
if(NOT SKBUILD)
  set(build_python ${Python_EXECUTABLE})
endif()
set_source_files_properties(installation.cc PROPERTIES
  COMPILE_DEFINITIONS RANKCHECK_BUILD_PYTHON="${build_python}")

add_executable(rankcheck_command rankcheck_main.cc)
add_executable(rankcheck::command ALIAS rankcheck_command)
set_target_properties(rankcheck_command PROPERTIES
  OUTPUT_NAME rankcheck EXPORT_NAME command RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(rankcheck_command PRIVATE rankcheck_tools)
add_dependencies(rankcheck_checker rankcheck_command)
