"""The clocks as the script and its libraries read them.

Python's own modules, torch and the worker always get the real time. So a jump disturbs no time-out
of theirs, and no order of ours between uses of files.
"""

from __future__ import annotations

import ctypes
import datetime
import functools
import gc
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ....base import patches, where

ahead = 0  # in seconds
on_read: list[Callable[[FrameType], None]] = []

# Two frames of a patch stand between a wrapper and its caller.
_CALLER = 3


def _lead_for(caller: FrameType) -> int:
    if not (ahead or on_read) or where.shown(caller.f_code.co_filename) is None:
        return 0
    for listener in on_read:
        listener(caller)
    return ahead


def _read(unit: int, real: Any, /, *args: Any) -> Any:
    return real(*args) + unit * _lead_for(sys._getframe(_CALLER))


def _moment(real: Any, cls: type, /, *args: Any, **kwargs: Any) -> Any:
    lead = datetime.timedelta(seconds=_lead_for(sys._getframe(1)))
    return real.__get__(None, cls)(*args, **kwargs) + lead


def install() -> None:
    """In a host, before any library takes a function by its name."""
    for name in ("time", "monotonic", "perf_counter"):
        patches.wrap(f"time.{name}", functools.partial(_read, 1))
        patches.wrap(f"time.{name}_ns", functools.partial(_read, 10**9))
    patches.wrap("timeit.default_timer", functools.partial(_read, 1))
    # A compiled class refuses a new attribute, and a subclass would fail the script's isinstance.
    (attributes,) = gc.get_referents(vars(datetime.datetime))
    for name in ("now", "utcnow"):
        attributes[name] = classmethod(functools.partial(_moment, attributes[name]))
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime.datetime))
