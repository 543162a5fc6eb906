"""The script that the harness runs: `start.py MODULE` calls `serve` in that module of this folder.

It loads the worker under a private name, so that the worker neither needs nor hides an installed
rankcheck.
"""

import importlib
import importlib.util
import os
import sys


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        version = sys.version.split()[0]
        sys.exit(f"rankcheck needs Python 3.10 or later, and {sys.executable} is {version}")
    folder = os.path.dirname(os.path.realpath(__file__))
    # As under `python -m`, subjects are found in the working folder.
    sys.path[:] = [os.getcwd(), *(entry for entry in sys.path if os.path.realpath(entry) != folder)]
    name = "_rankcheck_worker"
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{name}.{sys.argv.pop()}").serve()


if __name__ == "__main__":
    main()
