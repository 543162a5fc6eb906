rankcheck_library(native torch EXCEPT "^subjects/"
  LINK rankcheck_properties rankcheck_reference rankcheck_compat TEST_LINK rankcheck_impl)
rankcheck_publish(native properties)

add_subdirectory(subjects)
