rankcheck_library(subjects torch LINK rankcheck_native rankcheck_impl)

add_executable(rankcheck-native native_main.cc)
set_target_properties(rankcheck-native PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(rankcheck-native PRIVATE rankcheck_subjects)
rankcheck_precompile(rankcheck-native torch)
add_dependencies(rankcheck_product rankcheck-native)
