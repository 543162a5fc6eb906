"""What a subject's own code holds: its functions, and the whole numbers that it names."""

from __future__ import annotations

import contextlib
import dis
import functools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from . import where

# A longer list or table is data, and no setting.
_MAX_ITEMS = 32


def codes(code: types.CodeType) -> Iterator[types.CodeType]:
    """`code`, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes(constant)


def _is_own(found: Any) -> bool:
    module = found if isinstance(found, types.ModuleType) else sys.modules.get(found.__module__)
    return where.is_beside_subject(getattr(module, "__file__", None))


def _members(cls: type) -> list[Any]:
    """What the user's own classes give to this one, without what they override."""
    members: dict[str, Any] = {}
    for base in filter(_is_own, reversed(cls.__mro__)):
        members.update(vars(base))
    return list(members.values())


def _wrapped(found: Any) -> list[Any]:
    """The functions and classes that calling `found` comes down to."""
    if isinstance(found, functools.partial):
        return [found.func]
    if isinstance(found, types.MethodType):
        return [found.__func__, found.__self__]
    if isinstance(found, (staticmethod, classmethod)):
        return [found.__func__]
    if isinstance(found, property):
        return [found.fget]
    if isinstance(found, type):
        return _members(found)
    if inner := getattr(found, "__dict__", {}).get("__wrapped__"):
        return [inner]
    return [type(found)] if callable(found) and _is_own(type(found)) else []


def _named_by(function: types.FunctionType) -> Iterator[Any]:
    names = [name for code in codes(function.__code__) for name in code.co_names]
    for code in codes(function.__code__):
        loads = ("LOAD_CONST", "LOAD_SMALL_INT")
        yield from (each.argval for each in dis.get_instructions(code) if each.opname in loads)
    for value in map(function.__globals__.get, names):
        yield value
        if isinstance(value, types.ModuleType) and _is_own(value):
            yield from map(vars(value).get, names)
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # an empty cell
            yield cell.cell_contents


def _held_by(found: Any) -> Iterable[Any]:
    yield from _wrapped(found)
    if isinstance(found, types.FunctionType):
        if where.is_beside_subject(found.__code__.co_filename):
            yield from _named_by(found)
    elif isinstance(found, functools.partial):
        yield from (found.args, found.keywords)
    elif isinstance(found, type):
        yield from found.__bases__
    elif isinstance(found, (tuple, list, dict)) and len(found) <= _MAX_ITEMS:
        yield from found.values() if isinstance(found, dict) else found
    elif _is_own(type(found)):
        yield from getattr(found, "__dict__", {}).values()


def _reached(roots: Iterable[Any], step: Any) -> list[Any]:
    seen: dict[int, Any] = {}
    todo = list(roots)
    while todo:
        found = todo.pop()
        if id(found) not in seen:
            seen[id(found)] = found
            todo.extend(step(found))
    return list(seen.values())


def own_codes(subject: Any) -> list[types.CodeType]:
    """The code of the subject itself: a function's, or that of a class's methods."""
    functions = (f for f in _reached([subject], _wrapped) if isinstance(f, types.FunctionType))
    return [function.__code__ for function in functions]


def numbers(*roots: Any) -> list[int]:
    """Those in the code, settings and defaults that `roots` lead to, in the user's own files."""
    found = (each for each in _reached(roots, _held_by) if type(each) in (int, float))
    return sorted({int(each) for each in found if abs(each) < 2**62 and each == int(each)})
