rankcheck_library(impl torch LINK rankcheck_compat hwy::hwy TEST_LINK rankcheck_reference)
rankcheck_publish(impl impl)

# At -O2, GCC vectorizes only the loops that cost it nothing.
set_source_files_properties(distributed_sampler.cc internal/permutation.cc internal/shuffle.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release,RelWithDebInfo>:-O3>)

# Highway includes this file once for each instruction set.
set_source_files_properties(shm/reduce.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# `ninja shm_tsan` runs the backend's synchronisation under ThreadSanitizer.
if(RANKCHECK_TESTS)
  add_executable(shm_tsan_test EXCLUDE_FROM_ALL
    shm/call.cc shm/channel.cc shm/memory_transport.cc shm/presence.cc shm/queue.cc shm/segment.cc
    shm/synchronisation_test.cc)
  target_compile_options(shm_tsan_test PRIVATE -fsanitize=thread -g1)
  target_link_options(shm_tsan_test PRIVATE -fsanitize=thread)
  target_link_libraries(shm_tsan_test PRIVATE
    rankcheck_plain GTest::gmock GTest::gtest_main)
  add_custom_target(shm_tsan COMMAND shm_tsan_test USES_TERMINAL)
endif()
