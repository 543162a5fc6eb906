"""Keeps importing the subject, and what it needs, as it would be under a launcher."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from . import where
from .channel import Channel

# What torchrun gives a world of one.
_LAUNCH = {"RANK": "0", "LOCAL_RANK": "0", "GROUP_RANK": "0", "WORLD_SIZE": "1"}
_LAUNCH |= {"LOCAL_WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}

# Torch imports these on first use, as in DDP or an optimizer, and that takes seconds.
_SLOW = ("torch._dynamo", "torch.distributed._functional_collectives", "sympy")
_slow = set(_SLOW)  # that the host has not tried yet


@contextlib.contextmanager
def launch_variables(subject: str) -> Iterator[list[str]]:
    """While the subject is imported, its own modules find a launcher's variables set.

    The list gains each one that they read. Installed libraries are left out: importing those anew
    in every rank would take seconds.
    """
    read: list[str] = []
    plain = type(os.environ)

    def is_for_subject() -> bool:
        frames = (frame for frame, _ in traceback.walk_stack(None))
        module = next((f.f_globals for f in frames if f.f_locals is f.f_globals), {})
        is_named = module.get("__name__") == subject.rpartition(":")[0]
        return is_named or where.is_beside_subject(module.get("__file__"))

    def get(environment: Any, name: str) -> Any:
        if name in _LAUNCH and is_for_subject():
            read.append(name)
            with contextlib.suppress(KeyError):
                return plain.__getitem__(environment, name)
            return _LAUNCH[name]
        return plain.__getitem__(environment, name)

    os.environ.__class__ = type("Watched", (plain,), {"__getitem__": get})
    try:
        yield read
    finally:
        os.environ.__class__ = plain


def preload(module: str) -> None:
    """In the host. A failure is left for a rank to meet."""
    _slow.discard(module)
    with contextlib.suppress(BaseException):
        importlib.import_module(module)


def slow_ones() -> list[str]:
    """Those that this process has."""
    return [name for name in _SLOW if name in sys.modules]


class SlowImports:
    """In a rank, an import hook. It has the harness start the ranks again, from a host that has the
    slow module, so that they do not each import it against the clock."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._pid = os.getpid()
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name in _slow and os.getpid() == self._pid:
            self._channel.ask_and_stop({"type": "needs", "module": name})


class _AfterImport:
    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name, self._action = name, action

    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        if name != self._name:
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            self._action(module)

        spec.loader.exec_module = execute_and_act
        return spec


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    """For a module that is too slow to import unless the subject needs it."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _AfterImport(name, action))
