# Finds C++ libraries, for the build and for the installed package, and names all that are missing.

# rankcheck_need(PACKAGE DEBIAN_NAME CONDA_NAME [LEAST_VERSION])
macro(rankcheck_need package debian conda)
  find_package(${package} ${ARGN} QUIET)
  if(NOT ${package}_FOUND)
    string(JOIN " " _rankcheck_name ${package} ${ARGN})
    list(APPEND _rankcheck_missing "${_rankcheck_name}")
    string(APPEND _rankcheck_debian " ${debian}")
    string(APPEND _rankcheck_conda " ${conda}")
  endif()
endmacro()

# Sets VARIABLE to a message that says how to install what is missing, or to nothing.
function(rankcheck_describe_missing variable)
  set(${variable} "" PARENT_SCOPE)
  if(_rankcheck_missing)
    list(JOIN _rankcheck_missing ", " names)
    set(${variable} "rankcheck needs C++ libraries that were not found: ${names}.
  Debian, Ubuntu:  sudo apt-get install${_rankcheck_debian}
  conda:           conda install -c conda-forge${_rankcheck_conda}
If they are installed elsewhere, add that prefix to CMAKE_PREFIX_PATH." PARENT_SCOPE)
  endif()
endfunction()
