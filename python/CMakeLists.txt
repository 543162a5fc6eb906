# The importable package is laid out in the build folder, as links beside the compiled modules.
set(package ${PROJECT_BINARY_DIR}/python/rankcheck)
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/rankcheck rankcheck/*)
list(FILTER entries EXCLUDE REGEX "__pycache__|_test\\.py$")
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/rankcheck/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tools/bench ${package}/_bench SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/golden ${package}/_golden SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)

# pytest finds its plugins in the metadata on the path. This has a name of its own, or pip would take
# rankcheck to be installed.
set(metadata ${PROJECT_BINARY_DIR}/python/rankcheck_checkout-0.dist-info)
file(CONFIGURE OUTPUT ${metadata}/METADATA
     CONTENT "Metadata-Version: 2.1\nName: rankcheck-checkout\nVersion: 0\n")
file(CONFIGURE OUTPUT ${metadata}/entry_points.txt
     CONTENT "[pytest11]\nrankcheck = rankcheck._pytest_plugin\n")

if(NOT RANKCHECK_PYTHON OR NOT rankcheck_has_native)
  return()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

# Process groups cross between torch's modules and ours, so prefer the pybind11 that torch ships.
find_path(Pybind11_INCLUDE_DIR pybind11/pybind11.h HINTS ${Libtorch_INCLUDE_DIR} REQUIRED)
if(NOT Libtorch_PYTHON_LIBRARY OR NOT Libtorch_PACKAGE_DIR)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no torch. Install it, or set RANKCHECK_PYTHON=OFF.")
endif()

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cc)
Python_add_library(rankcheck_module MODULE WITH_SOABI ${native_sources})
set_target_properties(rankcheck_module PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} DEFINE_SYMBOL ""
  CXX_VISIBILITY_PRESET hidden)
target_include_directories(rankcheck_module SYSTEM PRIVATE ${Pybind11_INCLUDE_DIR})
target_link_libraries(rankcheck_module PRIVATE rankcheck_impl ${Libtorch_PYTHON_LIBRARY})
rankcheck_precompile(rankcheck_module torch)
add_dependencies(rankcheck_product rankcheck_module)

# The loader compares this with the torch that it finds at run time.
file(STRINGS ${Libtorch_PACKAGE_DIR}/version.py torch_version REGEX "^__version__")
string(REGEX REPLACE ".*['\"](.+)['\"].*" "\\1" torch_version "${torch_version}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${Libtorch_PACKAGE_DIR}/version.py)
file(CONFIGURE OUTPUT ${package}/_native_torch.txt CONTENT "${torch_version}\n")
