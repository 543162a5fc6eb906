"""Keeps a scaled loss from overflowing, as its scaler will once it has skipped enough steps.

The backward pass starts from a smaller number, and each weight's gradient is scaled up again.
"""

from __future__ import annotations

import contextlib
import math

import torch

from ..observers import Observers, digests
from ..observers.backwards import Graph, hooked
from . import Intervention

_MORE_ROOM = 4  # powers of two


def arm(tame: Intervention, observers: Observers) -> None:
    factors: dict[contextlib.ExitStack, float] = {}  # of the pass in hand, for those within it

    def scale_down(graph: Graph, hooks: contextlib.ExitStack) -> float:
        with digests.unseen():
            loss = digests.readable(graph.loss)
            size = 0.0 if loss is None else float(loss.abs().max())
        if graph.loss is None or not 1 < size < math.inf:
            return 1.0
        tame.fire()
        factor = 2.0 ** (math.ceil(math.log2(size)) + _MORE_ROOM)
        hooks.enter_context(hooked(graph.loss, lambda gradient: gradient / factor))
        return factor

    def meddle(graph: Graph, weights: list[torch.Tensor], hooks: contextlib.ExitStack) -> None:
        if hooks not in factors:
            factors[hooks] = scale_down(graph, hooks)
            hooks.callback(factors.pop, hooks)
        factor = factors[hooks]
        for weight in weights:
            if weight.dtype is not torch.float16:  # which has no room for it
                hooks.enter_context(hooked(weight, lambda g: g if g is None else g * factor))

    observers.training.meddlers.append(meddle)
