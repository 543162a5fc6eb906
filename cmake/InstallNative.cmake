# Installs the native part into ${package}, and outside a wheel also its libraries and headers.
add_executable(rankcheck_guard tools/packaging/guard_main.cc)
set_target_properties(rankcheck_guard PROPERTIES
  OUTPUT_NAME rankcheck-native RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/guard)
target_compile_definitions(rankcheck_guard PRIVATE RANKCHECK_TORCH="${Libtorch_VERSION}")
target_link_libraries(rankcheck_guard PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(rankcheck_product rankcheck_guard)

get_directory_property(programs DIRECTORY tools/bench BUILDSYSTEM_TARGETS)
list(APPEND programs rankcheck-native)

# Where the programs look for libtorch. In both layouts, four folders up is the prefix's lib/.
set(lib $ORIGIN/../../../..)
set(near $ORIGIN/../../torch/lib
  ${lib}/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages/torch/lib ${lib})
if(SKBUILD)
  set(rpath ${near} ${Libtorch_LIBRARY_DIR})
else()
  set(rpath ${Libtorch_LIBRARY_DIR} ${near})
endif()
set_target_properties(rankcheck_guard ${programs} PROPERTIES INSTALL_RPATH "${rpath}")

install(TARGETS rankcheck_guard DESTINATION ${package}/bin COMPONENT package)
install(TARGETS ${programs} DESTINATION ${package}/libexec COMPONENT package)
if(RANKCHECK_PYTHON)
  # Python has loaded libtorch before it loads this.
  set_target_properties(rankcheck_module PROPERTIES INSTALL_RPATH $ORIGIN/../../..)
  list(APPEND programs rankcheck_module)
  install(TARGETS rankcheck_module DESTINATION ${package} COMPONENT package)
  install(FILES ${PROJECT_BINARY_DIR}/python/rankcheck/_native_torch.txt
    DESTINATION ${package} COMPONENT package)
endif()
set_target_properties(${programs} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

if(SKBUILD)
  return()
endif()

set(libraries rankcheck_reference rankcheck_impl rankcheck_native)
foreach(name plain torch oracle compat harness properties)
  set_target_properties(rankcheck_${name} PROPERTIES EXPORT_NAME internal_${name})
  list(APPEND libraries rankcheck_${name})
endforeach()
install(TARGETS ${libraries} EXPORT libraries DESTINATION lib/rankcheck COMPONENT development)
install(EXPORT libraries NAMESPACE rankcheck:: FILE rankcheck-libraries.cmake
  DESTINATION lib/cmake/rankcheck COMPONENT development)
install(CODE "set(source [[${PROJECT_SOURCE_DIR}]])" COMPONENT development)
install(SCRIPT cmake/InstallHeaders.cmake COMPONENT development)
