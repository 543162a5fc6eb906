"""Keeps importing the subject, and what it needs, as it would be under a launcher."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from . import patches, where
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

    with patches.during("os.environ.__class__", type("Watched", (plain,), {"__getitem__": get})):
        yield read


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
            self._channel.send_and_stop({"type": "needs", "module": name})
