# What `cmake --install`, CPack and the wheel hold. The wheel is the component "package" alone.
#
#   PACKAGE/                      the Python package
#   PACKAGE/bin/rankcheck         the command
#   PACKAGE/bin/rankcheck-native  the guard, which checks torch's version and starts the real one
#   PACKAGE/libexec/              the programs that link libtorch
if(SKBUILD)
  set(package rankcheck)
else()
  set(package lib/rankcheck/python/rankcheck)
endif()

set_target_properties(rankcheck_command PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS rankcheck_command EXPORT command DESTINATION ${package}/bin COMPONENT package)
if(rankcheck_has_native)
  include(InstallNative)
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

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/link)
file(CREATE_LINK ../${package}/bin/rankcheck ${PROJECT_BINARY_DIR}/link/rankcheck SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/link/rankcheck DESTINATION bin COMPONENT package)
install(DIRECTORY docs/ DESTINATION share/doc/rankcheck COMPONENT development
  FILES_MATCHING REGEX "\\.(md|svg|png)$" PATTERN __pycache__ EXCLUDE)

install(EXPORT command NAMESPACE rankcheck:: FILE rankcheck-command.cmake
  DESTINATION lib/cmake/rankcheck COMPONENT development)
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
set(part checker)
if(rankcheck_has_native)
  set(part torch${Libtorch_VERSION})
endif()
set(CPACK_PACKAGE_FILE_NAME rankcheck-${PROJECT_VERSION}-${part}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
