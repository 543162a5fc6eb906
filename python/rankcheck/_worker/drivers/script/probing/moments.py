"""Calls back at one moment of the training, outside any observer, so that the script gets what is
raised there. A moment is given by the backward passes that come before it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ....base import patches
from .. import events
from ..interventions import Intervention
from ..observers import Observers

_MOST_DETOURS = 64


def fire(mishap: Intervention, observers: Observers) -> None:
    """The lines that are new from now on show where it has led."""
    mishap.fire()
    left = iter(range(_MOST_DETOURS))

    def tell(line: str) -> None:
        if next(left, None) is not None:
            events.tell("detour", False, line=line)

    observers.files.before_line.append(tell)


def at_forward(
    mishap: Intervention, observers: Observers, around: Callable[[Callable[[], Any]], Any]
) -> None:
    """`around` gets the first forward of a model that learns, within DDP if that wraps it."""

    def call(real: Any, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if (
            mishap.has_fired
            or observers.training.passes < mishap.point["passes"]
            or not (events.is_rank() and torch.is_grad_enabled())
            or observers.training.forwards.is_paused
            or isinstance(module, torch.nn.parallel.DistributedDataParallel)
            or not any(each.requires_grad for each in module.parameters())
        ):
            return real(module, *args, **kwargs)
        fire(mishap, observers)
        return around(lambda: real(module, *args, **kwargs))

    patches.wrap("torch.nn.Module.__call__", call)


def at_step(mishap: Intervention, observers: Observers, deed: Callable[[], None]) -> None:
    """Before its forward and any wrapper's collectives; or before its backward, without modules."""

    def call(real: Any, /, *args: Any, **kwargs: Any) -> Any:
        training = observers.training
        is_due = not mishap.has_fired and training.passes >= mishap.point["passes"]
        learns = events.is_rank() and torch.is_grad_enabled() and not training.forwards.is_paused
        if is_due and learns and not (isinstance(args[0], torch.nn.Module) and _is_bare(args[0])):
            fire(mishap, observers)
            deed()
        return real(*args, **kwargs)

    for target in ("torch.nn.Module.__call__", "torch.autograd.backward"):
        patches.wrap(target, call)


def _is_bare(module: torch.nn.Module) -> bool:
    return next(module.parameters(), None) is None
