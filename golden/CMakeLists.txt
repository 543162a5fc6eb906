# Holds both implementations to the committed set. No Python runs.
foreach(kind gather all_gather all_reduce reduce_scatter all_to_all sampler stratified)
  foreach(subject reference impl)
    add_test(NAME golden/${kind}/${subject}
      COMMAND rankcheck_command golden verify ${CMAKE_CURRENT_SOURCE_DIR}/fixtures ${kind} ${subject})
    set_tests_properties(golden/${kind}/${subject} PROPERTIES
      FAIL_REGULAR_EXPRESSION "skipped: (it is for|a golden refusal)")
  endforeach()
endforeach()
