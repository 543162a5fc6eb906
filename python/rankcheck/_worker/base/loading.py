"""Finds the object that a subject's name stands for."""

from __future__ import annotations

import difflib
import importlib
import importlib.util
import os
import pkgutil
import sys
import traceback
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from . import where


class LoadError(Exception):
    """The subject cannot be loaded or bound. The message is for the user."""


class Reload(BaseException):
    """The subject has asked for a GPU or a backend as it was imported, and must start again."""


def suggest(given: str, choices: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(given, sorted(choices), n=1, cutoff=0.4)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


def _import_file(path: str) -> ModuleType:
    folder, filename = os.path.split(os.path.abspath(path))
    if not os.path.isfile(path):
        siblings = os.listdir(folder) if os.path.isdir(folder) else []
        raise LoadError(f"there is no file {path}{suggest(filename, siblings)}")
    # A file inside a package is imported as part of it, so that its relative imports work.
    name = os.path.splitext(filename)[0]
    root = folder
    while os.path.isfile(os.path.join(root, "__init__.py")):
        root, package = os.path.split(root)
        name = f"{package}.{name}"
    sys.path.insert(0, root)
    if root != folder:
        sys.path.append(folder)
        return importlib.import_module(name.removesuffix(".__init__"))
    if name in sys.modules:
        name = f"_subject_{name}"
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, filename))
    if spec is None or spec.loader is None:
        raise LoadError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _missing_module(error: ModuleNotFoundError) -> LoadError:
    parent, _, last = (error.name or "").rpartition(".")
    path = getattr(sys.modules.get(parent), "__path__", []) if parent else None
    nearest = suggest(last, (found.name for found in pkgutil.iter_modules(path)))
    return LoadError(
        f"{sys.executable} has no module '{error.name}'{nearest or '.'} "
        "--python chooses another interpreter."
    )


def import_module(name: str) -> ModuleType:
    """`name` is package.module or path/file.py."""
    try:
        if name.endswith(".py") or os.sep in name:
            return _import_file(name)
        return importlib.import_module(name)
    except (LoadError, Reload):
        raise
    except BaseException as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise _missing_module(error) from None
        text = "".join(traceback.format_exception_only(type(error), error)).strip()
        line = where.raised(error)
        raise LoadError(
            f"importing {name} raised {text}{line and f' at {line}'}\n{where.traceback_of(error)}"
        ) from None


def load(subject: str, module: ModuleType | None = None) -> Any:
    """`subject` is MODULE:NAME, where NAME may be dotted. `module` is that, if it is imported."""
    module_name, _, path = subject.rpartition(":")
    found: Any = module or import_module(module_name)
    where.own(getattr(found, "__file__", None))
    owner = module_name
    for name in path.split("."):
        try:
            found, owner = getattr(found, name), name
        except AttributeError:
            public = (each for each in dir(found) if not each.startswith("__"))
            raise LoadError(f"{owner} has no '{name}'{suggest(name, public)}") from None
    if not callable(found):
        raise LoadError(f"{path} is a {type(found).__name__}, which cannot be called")
    where.own(getattr(sys.modules.get(getattr(found, "__module__", "")), "__file__", None))
    return found
