rankcheck_library(reference torch LINK rankcheck_oracle)
rankcheck_publish(reference reference)
