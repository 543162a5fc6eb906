# The checks need the libraries, which only survey.py installs.
collect_ignore = ["rankcheck.toml"]
