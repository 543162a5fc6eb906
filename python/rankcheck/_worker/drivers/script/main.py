"""Finds a script, and runs it as `python` would."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import runpy
import sys

from ...base.loading import LoadError, suggest


def _is_module(name: str) -> bool:
    return not os.path.isfile(name) and not name.endswith(".py") and os.sep not in name


def find(name: str) -> str:
    """The script's file. Nothing of the user's is imported, not even a module's package."""
    if not _is_module(name):
        if os.path.isfile(name):
            return name
        folder, file = os.path.split(name)
        siblings = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        raise LoadError(f"there is no file {name}{suggest(file, siblings)}")
    folders = None
    for part in [*name.split("."), "__main__"]:
        spec = importlib.machinery.PathFinder.find_spec(part, folders)
        if spec is None and folders is None and part.isidentifier():
            spec = importlib.util.find_spec(part)
        if spec is None:
            break
        if spec.submodule_search_locations is None:
            return spec.origin or ""
        folders = list(spec.submodule_search_locations)
    raise LoadError(f"there is no such file, and {sys.executable} has no module '{name}' to run")


def run(name: str, arguments: list[str]) -> None:
    sys.argv[:] = [name, *arguments]
    if _is_module(name):
        runpy.run_module(name, run_name="__main__", alter_sys=True)
        return
    sys.path[0] = os.path.dirname(os.path.realpath(name))
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = path = os.path.abspath(name)
    exec(
        importlib.machinery.SourceFileLoader("__main__", path).get_code("__main__") or "",
        vars(main),
    )
