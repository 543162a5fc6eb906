# Left to itself, pytest would take the source folder for the package, and the compiled module is
# only in the built one.
import rankcheck  # noqa: F401
