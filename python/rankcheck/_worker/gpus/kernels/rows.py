"""Stand-ins for other libraries' kernels. Each is a row: a target, and a function in its place.

A target is "module:name", "module:Class.name" or an operator's "namespace::name". Our rows are in
libraries/, and name functions of this package. A user's are in one file of the working folder.
"""

from __future__ import annotations

import dis
import functools
import importlib
import importlib.machinery
import json
import runpy
import sys
import traceback
import types
from pathlib import Path
from typing import Any

from ...base import node, patches, where
from ...base.loading import LoadError
from .. import limits, mode
from .standing_in import Function, standing_in

USERS_FILE = "rankcheck_stand_ins.py"

_rows: dict[str, dict[str, Function]] = {}  # by module, and then by name


class Absent(types.ModuleType):
    """A library that is not installed, or an extension that is not built."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name, name=name, obj=self)
        if f"{self.__name__}.{name}" in _rows:
            return Absent(f"{self.__name__}.{name}")
        lacking = functools.partial(limits.stop_at, f"the kernel {self.__name__}.{name}")
        return _rows.get(self.__name__, {}).get(name, lacking)


class _Supplier:
    """Few laptops can build these libraries. Another library that finds none does without."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        package = name.partition(".")[0]
        if not any(each.partition(".")[0] == package for each in _rows):
            return None
        if name == package:
            frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
            asker = next((each for each in frames if where.shown(each.f_code.co_filename)), None)
            if asker is None or not where.is_beside_subject(asker.f_code.co_filename):
                return None
            if dis.opname[asker.f_code.co_code[asker.f_lasti]] != "IMPORT_NAME":
                return None
        elif not isinstance(sys.modules.get(package), Absent):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> Absent:
        return Absent(spec.name)

    def exec_module(self, module: Absent) -> None:
        pass


def _put(module: str, name: str) -> None:
    *path, last = name.split(".")
    owner: Any = sys.modules[module]
    for part in path:
        owner = getattr(owner, part, None)
    if isinstance(owner, Absent) or (before := getattr(owner, last, None)) is None:
        return
    setattr(owner, last, _rows[module][name])
    for other in list(sys.modules.values()) if not path else ():  # which have imported it by name
        if getattr(other, "__dict__", {}).get(last) is before:
            setattr(other, last, _rows[module][name])


def _run_for_operator(function: Function, _: Any, args: Any, kwargs: Any) -> Any:
    with mode.resumed():
        return function(*args, **kwargs)


def _add(target: str, function: Function) -> None:
    function = standing_in(target)(function)
    if "::" in target:
        mode.of_operators[target] = functools.partial(_run_for_operator, function)
        return
    module, _, name = target.partition(":")
    _rows.setdefault(module, {})[name] = function
    patches.when_imported(module, functools.partial(_put, module, name))


def add_users() -> None:
    if node.is_pretending and (path := Path(where.start(), USERS_FILE)).exists():
        _add_from(path)


@functools.cache
def _add_from(path: Path) -> None:
    try:
        rows = runpy.run_path(str(path)).get("STAND_INS")
    except Exception as error:
        raise LoadError(f"{USERS_FILE} raised {patches.in_words(error)}") from None
    if not isinstance(rows, dict):
        raise LoadError(f"{USERS_FILE} must define STAND_INS, a dict from targets to functions")
    for target, function in rows.items():
        if not (isinstance(target, str) and all(target.rpartition(":")) and callable(function)):
            raise LoadError(
                f"{USERS_FILE}: {target!r} must be 'module:name' or 'namespace::operator', "
                "and its value a function"
            )
        _add(target, function)


def install() -> None:
    sys.meta_path.append(_Supplier())
    for file in sorted(Path(__file__).with_name("libraries").glob("*.json")):
        for target, ours in json.loads(file.read_text()).items():
            module, _, name = ours.partition(":")
            _add(target, getattr(importlib.import_module(f"..{module}", __name__), name))
