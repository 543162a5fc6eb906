# Run by `cmake --install`, with `source` set to the checkout. Installs the public headers, which
# are those that do not start with "// Internal", and whatever they include.
file(GLOB_RECURSE headers RELATIVE ${source}
  ${source}/reference/*.h ${source}/impl/*.h ${source}/native/api/*.h)
set(pending)
foreach(header ${headers})
  file(READ ${source}/${header} start LIMIT 20)
  if(NOT start MATCHES "^// Internal")
    list(APPEND pending ${header})
  endif()
endforeach()

set(done)
while(pending)
  list(POP_FRONT pending header)
  list(APPEND done ${header})
  # A published name has no file of its own: its header is in the list under its real one.
  if(NOT EXISTS ${source}/${header})
    continue()
  endif()
  get_filename_component(folder ${header} DIRECTORY)
  string(REPLACE native/api properties folder ${folder})
  string(REPLACE reference/torch reference folder ${folder})
  file(INSTALL ${source}/${header} DESTINATION ${CMAKE_INSTALL_PREFIX}/include/rankcheck/${folder})

  file(STRINGS ${source}/${header} included REGEX "^#include <rankcheck/")
  list(TRANSFORM included REPLACE "^#include <rankcheck/([^>]+)>.*" "\\1")
  list(APPEND pending ${included})
  list(REMOVE_ITEM pending ${done})
endwhile()
