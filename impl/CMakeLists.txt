rankcheck_library(impl LINK rankcheck_compat hwy::hwy TEST_LINK rankcheck_reference)
