# Defines Libtorch::cpu and Libtorch_VERSION. It takes the first libtorch of: Libtorch_ROOT, the
# torch of Python_EXECUTABLE, and CMAKE_PREFIX_PATH.
# Torch's own package is not used: with a CUDA build of torch it demands the CUDA toolkit.
if(Python_EXECUTABLE AND NOT Libtorch_PACKAGE_DIR)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE Libtorch_PACKAGE_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

# The rest comes from beside the one library, so that two installations are never mixed. In conda,
# the package holds only links to it.
if(NOT Libtorch_CPU_LIBRARY OR _Libtorch_REJECTED)
  foreach(_libtorch_name CPU_LIBRARY C10_LIBRARY PYTHON_LIBRARY INCLUDE_DIR)
    unset(Libtorch_${_libtorch_name} CACHE)
  endforeach()
  find_library(Libtorch_CPU_LIBRARY torch_cpu
    PATHS ${Libtorch_ROOT} ${Libtorch_PACKAGE_DIR} PATH_SUFFIXES lib NO_DEFAULT_PATH)
  find_library(Libtorch_CPU_LIBRARY torch_cpu)
  if(Libtorch_CPU_LIBRARY)
    get_filename_component(_libtorch_real ${Libtorch_CPU_LIBRARY} REALPATH)
    set_property(CACHE Libtorch_CPU_LIBRARY PROPERTY VALUE ${_libtorch_real})
  endif()
endif()
if(Libtorch_CPU_LIBRARY)
  get_filename_component(Libtorch_LIBRARY_DIR ${Libtorch_CPU_LIBRARY} DIRECTORY)
  get_filename_component(Libtorch_PREFIX ${Libtorch_LIBRARY_DIR} DIRECTORY)
  find_path(Libtorch_INCLUDE_DIR ATen/ATen.h PATHS ${Libtorch_PREFIX}/include NO_DEFAULT_PATH)
  find_library(Libtorch_C10_LIBRARY c10 PATHS ${Libtorch_LIBRARY_DIR} NO_DEFAULT_PATH)
  find_library(Libtorch_PYTHON_LIBRARY torch_python PATHS ${Libtorch_LIBRARY_DIR} NO_DEFAULT_PATH)

  # The installed command reads the same file, to tell whether torch has changed since.
  set(_libtorch_file ${Libtorch_PREFIX}/share/cmake/Torch/TorchConfigVersion.cmake)
  if(EXISTS ${_libtorch_file})
    file(STRINGS ${_libtorch_file} Libtorch_VERSION REGEX "^set\\(PACKAGE_VERSION " LIMIT_COUNT 1)
    string(REGEX MATCH "[0-9.]+" Libtorch_VERSION "${Libtorch_VERSION}")
  endif()
endif()

if(NOT Libtorch_ADVICE)
  set(Libtorch_ADVICE
    "Set Python_EXECUTABLE to a Python that has torch, or Libtorch_ROOT to a libtorch.")
endif()
# The next run looks again if this one fails, so that following the advice has an effect.
set(_Libtorch_REJECTED ON CACHE INTERNAL "")
include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Libtorch
  REQUIRED_VARS Libtorch_CPU_LIBRARY Libtorch_C10_LIBRARY Libtorch_INCLUDE_DIR Libtorch_VERSION
  VERSION_VAR Libtorch_VERSION
  REASON_FAILURE_MESSAGE "${Libtorch_ADVICE}")

if(NOT Libtorch_FOUND)
  return()
endif()
unset(_Libtorch_REJECTED CACHE)
if(NOT TARGET Libtorch::cpu)
  add_library(Libtorch::cpu INTERFACE IMPORTED GLOBAL)
  target_include_directories(Libtorch::cpu INTERFACE
    ${Libtorch_INCLUDE_DIR} ${Libtorch_INCLUDE_DIR}/torch/csrc/api/include)
  target_compile_definitions(Libtorch::cpu INTERFACE USE_DISTRIBUTED USE_C10D_GLOO)
  target_link_libraries(Libtorch::cpu INTERFACE ${Libtorch_CPU_LIBRARY} ${Libtorch_C10_LIBRARY})
endif()
