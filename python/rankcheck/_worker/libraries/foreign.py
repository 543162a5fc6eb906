"""The patches that libraries make to torch, numpy and Python as they are imported.

A host's fork takes them all back, and makes each again where it claims the library. To lay a patch
to one module, a host must look after each. So it looks only at the slots that the first process to
import the library found changed.
"""

from __future__ import annotations

import contextlib
import operator
import sys
from collections.abc import Iterable, Iterator
from typing import Any

# A module's name, that of a class in it or "", and an attribute's.
Slot = tuple[str, str, str]

_ABSENT = object()
_at_start: dict[tuple[str, str], tuple[Any, dict[str, Any]]] = {}  # the owner, and its attributes
_watched: dict[Slot, Any] = {}  # the last value


def learn() -> None:
    """In a host, before it has any library. It passes over the modules that it knows."""
    for name, module in list(sys.modules.items()):
        if (name, "") in _at_start:
            continue
        attributes = dict(getattr(module, "__dict__", {}))
        _at_start[name, ""] = module, attributes
        for key, each in attributes.items():
            if issubclass(type(each), type) and vars(each).get("__module__") == name:
                _at_start[name, key] = each, dict(vars(each))


def changed() -> list[Slot]:
    """Those that hold other code than at the start. A class may also have gained a method."""
    slots = []
    for (module, owner), (holder, before) in _at_start.items():
        now = getattr(holder, "__dict__", {})
        if len(now) == len(before) and all(map(operator.is_, now.values(), before.values())):
            continue
        for name, value in list(now.items()):
            is_code = callable(value) or hasattr(type(value), "__get__")
            if is_code and value is not before.get(name) and (owner or name in before):
                slots.append((module, owner, name))
    return slots


def _value(slot: Slot) -> Any:
    return vars(_at_start[slot[:2]][0]).get(slot[2], _ABSENT)


def watch(slots: Iterable[Slot]) -> None:
    _watched.update({slot: _value(slot) for slot in slots if slot[:2] in _at_start})


def news() -> Iterator[tuple[Slot, tuple[Any, Any]]]:
    """Each watched slot that has changed since the last time, with its old and new values."""
    for slot, before in _watched.items():
        if (now := _value(slot)) is not before:
            _watched[slot] = now
            yield slot, (before, now)


def swap(slot: Slot, before: Any, after: Any) -> bool:
    """False if the slot holds something else."""
    if _value(slot) is before:
        holder = _at_start[slot[:2]][0]
        with contextlib.suppress(AttributeError, TypeError):
            delattr(holder, slot[2]) if after is _ABSENT else setattr(holder, slot[2], after)
    return _value(slot) is after
