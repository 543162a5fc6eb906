# rankcheck_add_check(NAME name [KIND kind SUBJECT subject]
#                     [CONTRACT key=value...] [ARGS name=json...] [PYTHON interpreter]
#                     [WORKING_DIRECTORY folder] [OPTIONS flag...])
#
# Adds a test, labelled "rankcheck", that runs `rankcheck check` and fails unless it passes.
#
# A subject's file or module is looked for in the current source folder. The test runs in the
# current binary folder, so counterexamples are saved there. With no KIND and SUBJECT it runs in the
# current source folder, and checks the subjects that are configured there.
function(rankcheck_add_check)
  cmake_parse_arguments(PARSE_ARGV 0 ARG
    "" "NAME;KIND;SUBJECT;PYTHON;WORKING_DIRECTORY" "CONTRACT;ARGS;OPTIONS")
  if(DEFINED ARG_UNPARSED_ARGUMENTS)
    list(JOIN ARG_UNPARSED_ARGUMENTS " " words)
    message(FATAL_ERROR "rankcheck_add_check: unknown arguments: ${words}. "
      "The command's own flags go after OPTIONS.")
  elseif(DEFINED ARG_KEYWORDS_MISSING_VALUES)
    list(JOIN ARG_KEYWORDS_MISSING_VALUES ", " words)
    message(FATAL_ERROR "rankcheck_add_check: no value for ${words}.")
  elseif(NOT DEFINED ARG_NAME)
    message(FATAL_ERROR "rankcheck_add_check: NAME is missing.")
  endif()

  set(words)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR})
  if(DEFINED ARG_KIND AND DEFINED ARG_SUBJECT)
    set(folder ${CMAKE_CURRENT_BINARY_DIR})
    if(NOT ARG_SUBJECT MATCHES "^(/|exec:|\\$<)" AND ARG_SUBJECT MATCHES "\\.py(:[^:]+)?$")
      string(PREPEND ARG_SUBJECT "${CMAKE_CURRENT_SOURCE_DIR}/")
    endif()
    list(APPEND words "${ARG_KIND}" "${ARG_SUBJECT}")
  elseif(DEFINED ARG_KIND OR DEFINED ARG_SUBJECT)
    message(FATAL_ERROR "rankcheck_add_check: give both KIND and SUBJECT, or neither.")
  endif()
  if(DEFINED ARG_WORKING_DIRECTORY)
    set(folder ${ARG_WORKING_DIRECTORY})
  endif()
  foreach(pair IN LISTS ARG_CONTRACT)
    list(APPEND words --contract "${pair}")
  endforeach()
  foreach(pair IN LISTS ARG_ARGS)
    list(APPEND words --arg "${pair}")
  endforeach()
  if(DEFINED ARG_PYTHON)
    list(APPEND words --python "${ARG_PYTHON}")
  endif()

  add_test(NAME ${ARG_NAME} COMMAND rankcheck::command check ${words} ${ARG_OPTIONS}
           WORKING_DIRECTORY ${folder})
  set_tests_properties(${ARG_NAME} PROPERTIES LABELS rankcheck
    ENVIRONMENT_MODIFICATION "PYTHONPATH=path_list_prepend:${CMAKE_CURRENT_SOURCE_DIR}")
endfunction()
