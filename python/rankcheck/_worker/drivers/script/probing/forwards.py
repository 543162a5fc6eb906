"""Calls back before the outermost call of a module that has parameters."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch

from ....base import patches
from .. import events
from . import guard

before: list[Callable[[torch.nn.Module, Any], None]] = []  # They get its arguments too.
after: list[Callable[[], None]] = []
_thread = threading.local()


def is_inside() -> bool:
    return getattr(_thread, "learns", None) is not None


def is_learning() -> bool:
    """Even in a part that is checkpointed, and so has no gradients at first."""
    return bool(getattr(_thread, "learns", None))


def _call(real: Any, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    # A backward pass may repeat a forward.
    is_part = is_inside() or torch._C._current_graph_task_id() >= 0
    if is_part or not events.is_rank() or next(module.parameters(), None) is None:
        return real(module, *args, **kwargs)
    with guard():
        for listener in before:
            listener(module, (args, kwargs))
    _thread.learns = torch.is_grad_enabled()
    try:
        return real(module, *args, **kwargs)
    finally:
        _thread.learns = None
        for ended in after:
            ended()


@functools.cache
def install() -> None:
    patches.wrap("torch.nn.Module.__call__", _call)
