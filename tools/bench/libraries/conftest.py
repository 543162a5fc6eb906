# The checks need the libraries, which only `rankcheck bench libraries` installs.
collect_ignore = ["rankcheck.toml"]
