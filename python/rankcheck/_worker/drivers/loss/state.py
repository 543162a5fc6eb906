"""Puts back the state that a function keeps outside itself, so that each call starts fresh."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import types
from collections.abc import Callable
from typing import Any

import torch

from ...base.source import codes

_PLAIN_STATE = (torch.Tensor, list, dict, set, collections.deque, int, float, type(None))


def _may_hold_state(value: Any) -> bool:
    """Markers that are known by their identity hold none, and must not be copied."""
    if isinstance(value, (types.ModuleType, type)):
        return False
    if isinstance(value, tuple):
        return any(isinstance(item, (torch.Tensor, list, dict, set)) for item in value)
    return isinstance(value, _PLAIN_STATE) or bool(getattr(value, "__dict__", None))


class State:
    """The globals, closure variables, defaults and attributes that a subject's code names, and
    those of the functions of its module that it calls. What cannot be copied is left alone."""

    def __init__(self, subject: Any) -> None:
        self._setters: list[Callable[[Any], None]] = []
        self._values: list[Any] = []
        self._copies: dict[int, Any] = {}
        self._todo = collections.deque([subject])
        if isinstance(subject, type):
            self._todo.extend(vars(subject).values())
        module, seen = getattr(subject, "__module__", None), set()
        while self._todo:
            found = self._todo.popleft()
            is_own = isinstance(found, types.FunctionType) and found.__module__ == module
            if is_own and found not in seen:
                seen.add(found)
                self._visit(found)

    def _visit(self, function: types.FunctionType) -> None:
        scope = function.__globals__
        for name in dict.fromkeys(n for code in codes(function.__code__) for n in code.co_names):
            if name in scope:
                self._keep(scope[name], functools.partial(scope.__setitem__, name))
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # an empty cell
                self._keep(cell.cell_contents, functools.partial(setattr, cell, "cell_contents"))
        for name in ("__defaults__", "__dict__"):
            if value := getattr(function, name):
                self._keep(value, functools.partial(setattr, function, name))

    def _keep(self, value: Any, setter: Callable[[Any], None]) -> None:
        if isinstance(value, types.FunctionType):
            self._todo.append(value)
        elif _may_hold_state(value):
            with contextlib.suppress(Exception):
                copies = dict(self._copies)
                self._values.append(copy.deepcopy(value, copies))
                self._setters.append(setter)
                self._copies = copies

    def restore(self) -> None:
        for setter, value in zip(self._setters, copy.deepcopy(self._values), strict=True):
            setter(value)
