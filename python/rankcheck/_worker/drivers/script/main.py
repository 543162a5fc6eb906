"""Finds a script, and runs it as `python` would."""

from __future__ import annotations

import builtins
import importlib.machinery
import importlib.util
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, ModuleType
from typing import Any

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


def words_for(name: str) -> list[str]:
    return ["-m", name] if _is_module(name) else [name]


@dataclass
class Start:
    """What Python was asked to run."""

    argv: list[str]  # which starts with "-m" or "-c", if the target is a module's name or code
    target: str
    has_safe_path: bool = False


def _code_of(start: Start, main: ModuleType) -> Any:
    if start.argv[0] == "-c":
        return compile(start.target, "<string>", "exec", dont_inherit=True)
    if start.argv[0] in ("", "-"):
        return compile(sys.stdin.buffer.read(), "<stdin>", "exec", dont_inherit=True)
    main.__file__ = path = os.path.abspath(start.target)
    main.__loader__ = loader = importlib.machinery.SourceFileLoader("__main__", path)
    return loader.get_code("__main__")


def run(start: Start, prepare: Callable[[CodeType], CodeType]) -> None:
    sys.argv[:] = start.argv
    # A library that was imported before may hold this very module.
    vars(main := sys.modules["__main__"]).clear()
    vars(main).update(vars(ModuleType("__main__")), __builtins__=builtins)
    how = start.argv[0]
    is_package = how not in ("-m", "-c", "-", "") and pkgutil.get_importer(start.target) is not None
    if is_package or not start.has_safe_path:
        folders = {"-m": os.getcwd(), "-c": "", "-": "", "": ""}
        beside = start.target if is_package else os.path.dirname(os.path.realpath(start.target))
        sys.path.insert(0, folders.get(how, beside))
    if how == "-m" or is_package:
        module = "__main__" if is_package else start.target
        runpy._run_module_as_main(module, not is_package)  # type: ignore[attr-defined]
    else:
        exec(prepare(_code_of(start, main)), vars(main))
