# released_test.py runs these checks in a copy, as they save counterexamples.
collect_ignore = ["rankcheck.toml"]
