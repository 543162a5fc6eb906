rankcheck_library(oracle plain EXCEPT "^torch/")
