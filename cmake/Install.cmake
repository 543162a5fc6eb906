# What `cmake --install`, CPack and the wheel hold. The wheel is the component "package" alone.
#
#   PACKAGE/               the Python package
#   PACKAGE/bin/rankcheck  the launcher, which checks torch's version and starts the command
#   PACKAGE/libexec/       the command and the programs that it runs
if(SKBUILD)
  set(package rankcheck)
else()
  set(package lib/rankcheck/python/rankcheck)
endif()

add_executable(rankcheck_launcher tools/packaging/launcher_main.cc)
set_target_properties(rankcheck_launcher PROPERTIES
  OUTPUT_NAME rankcheck EXPORT_NAME command RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/launcher)
target_compile_definitions(rankcheck_launcher PRIVATE RANKCHECK_TORCH="${Libtorch_VERSION}")
target_link_libraries(rankcheck_launcher PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(rankcheck_product rankcheck_launcher)

get_directory_property(programs DIRECTORY tools/bench BUILDSYSTEM_TARGETS)
list(APPEND programs rankcheck_command)

# Where the programs look for libtorch. In both layouts, four folders up is the prefix's lib/.
set(lib $ORIGIN/../../../..)
set(near $ORIGIN/../../torch/lib
  ${lib}/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages/torch/lib ${lib})
if(NOT SKBUILD)
  set(rpath ${Libtorch_LIBRARY_DIR} ${near})
elseif(Libtorch_LIBRARY_DIR MATCHES "/(pip-build-env-|build-env-|builds-v[0-9]+/)")
  # An isolated build's torch is in a temporary folder, which anyone could make again.
  set(rpath ${near})
  set(torch_is_temporary ON)
else()
  set(rpath ${near} ${Libtorch_LIBRARY_DIR})
endif()
set_target_properties(rankcheck_launcher ${programs} PROPERTIES INSTALL_RPATH "${rpath}")

install(TARGETS rankcheck_launcher EXPORT command DESTINATION ${package}/bin COMPONENT package)
install(TARGETS ${programs} DESTINATION ${package}/libexec COMPONENT package)
if(RANKCHECK_PYTHON)
  # Python has loaded libtorch before it loads this.
  set_target_properties(rankcheck_native PROPERTIES INSTALL_RPATH $ORIGIN/../../..)
  list(APPEND programs rankcheck_native)
  install(TARGETS rankcheck_native DESTINATION ${package} COMPONENT package)
  install(FILES ${PROJECT_BINARY_DIR}/python/rankcheck/_native_torch.txt
    DESTINATION ${package} COMPONENT package)
endif()
if(NOT torch_is_temporary)
  set_target_properties(${programs} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

function(rankcheck_install_python folder destination)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder})
    install(DIRECTORY ${folder}/ DESTINATION ${destination} COMPONENT package
      REGEX "/(__pycache__|conftest\\.py|CMakeLists\\.txt|\\.[^/]*)$|(_test\\.py|\\.cc|\\.h)$" EXCLUDE)
  endif()
endfunction()
rankcheck_install_python(python/rankcheck ${package})
rankcheck_install_python(tools/bench ${package}/_bench)
rankcheck_install_python(golden ${package}/_golden)

if(SKBUILD)
  return()
endif()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/launcher/link)
file(CREATE_LINK ../${package}/bin/rankcheck ${PROJECT_BINARY_DIR}/launcher/link/rankcheck SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/launcher/link/rankcheck DESTINATION bin COMPONENT package)
install(DIRECTORY docs/ DESTINATION share/doc/rankcheck COMPONENT development
  FILES_MATCHING REGEX "\\.(md|svg|png)$" PATTERN __pycache__ EXCLUDE)

foreach(name base fmt compat harness)
  set_target_properties(rankcheck_${name} PROPERTIES EXPORT_NAME internal_${name})
endforeach()
install(TARGETS rankcheck_base rankcheck_fmt rankcheck_compat rankcheck_harness
                rankcheck_reference rankcheck_impl rankcheck_properties
  EXPORT libraries DESTINATION lib/rankcheck COMPONENT development)
install(CODE "set(source [[${PROJECT_SOURCE_DIR}]])" COMPONENT development)
install(SCRIPT cmake/InstallHeaders.cmake COMPONENT development)

foreach(export command libraries)
  install(EXPORT ${export} NAMESPACE rankcheck:: FILE rankcheck-${export}.cmake
    DESTINATION lib/cmake/rankcheck COMPONENT development)
endforeach()
include(CMakePackageConfigHelpers)
set(generated ${PROJECT_BINARY_DIR}/package-files)
configure_file(cmake/rankcheck-config.cmake.in ${generated}/rankcheck-config.cmake @ONLY)
write_basic_package_version_file(${generated}/rankcheck-config-version.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES ${generated}/rankcheck-config.cmake ${generated}/rankcheck-config-version.cmake
              cmake/FindLibtorch.cmake cmake/FindRapidCheck.cmake
              cmake/RankcheckAddCheck.cmake cmake/RankcheckLibraries.cmake
  DESTINATION lib/cmake/rankcheck COMPONENT development)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME
  rankcheck-${PROJECT_VERSION}-torch${Libtorch_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
