# Defines Libtorch::cpu from the torch of Python_EXECUTABLE, or from CMAKE_PREFIX_PATH.
# Torch's own package is not used: with a CUDA build of torch it demands the CUDA toolkit.
if(Python_EXECUTABLE)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE Libtorch_PACKAGE_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

find_path(Libtorch_INCLUDE_DIR ATen/ATen.h HINTS ${Libtorch_PACKAGE_DIR}/include)
find_library(Libtorch_CPU_LIBRARY torch_cpu HINTS ${Libtorch_PACKAGE_DIR}/lib)
find_library(Libtorch_C10_LIBRARY c10 HINTS ${Libtorch_PACKAGE_DIR}/lib)
find_library(Libtorch_PYTHON_LIBRARY torch_python HINTS ${Libtorch_PACKAGE_DIR}/lib)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Libtorch
  REQUIRED_VARS Libtorch_CPU_LIBRARY Libtorch_C10_LIBRARY Libtorch_INCLUDE_DIR
  REASON_FAILURE_MESSAGE
    "Set Python_EXECUTABLE to a Python that has torch, or add libtorch to CMAKE_PREFIX_PATH.")

if(Libtorch_FOUND AND NOT TARGET Libtorch::cpu)
  add_library(Libtorch::cpu INTERFACE IMPORTED GLOBAL)
  target_include_directories(Libtorch::cpu INTERFACE
    ${Libtorch_INCLUDE_DIR} ${Libtorch_INCLUDE_DIR}/torch/csrc/api/include)
  target_compile_definitions(Libtorch::cpu INTERFACE USE_DISTRIBUTED USE_C10D_GLOO)
  target_link_libraries(Libtorch::cpu INTERFACE ${Libtorch_CPU_LIBRARY} ${Libtorch_C10_LIBRARY})
endif()
