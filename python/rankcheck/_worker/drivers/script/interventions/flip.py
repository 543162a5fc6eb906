"""Turns the rank's own gradients round, to show which ranks' weights depend on them.

That leaves every norm as it was, so nothing spreads by way of clipping.
"""

from __future__ import annotations

import contextlib

import torch

from ..observers import Observers
from ..observers.backwards import Graph, hooked
from . import Intervention


def arm(flip: Intervention, observers: Observers) -> None:
    def turn(gradient: torch.Tensor | None) -> torch.Tensor | None:
        flip.fire()
        return None if gradient is None else -gradient

    def meddle(_: Graph, weights: list[torch.Tensor], hooks: contextlib.ExitStack) -> None:
        for weight in weights:
            hooks.enter_context(hooked(weight, turn))

    observers.training.meddlers.append(meddle)
