"""Gives every weight the same gradient in one round, whatever the batch and chance.

The update of that round then depends only on the weights, the rate and the optimizer's state.
"""

from __future__ import annotations

import contextlib

import torch

from ..observers import Observers
from ..observers.backwards import Graph, hooked
from ..probing.chance import reseed
from . import Intervention

_GRADIENT = 2.0**-6


def arm(steady: Intervention, observers: Observers) -> None:
    def replace(gradient: torch.Tensor | None) -> torch.Tensor | None:
        return gradient if gradient is None else torch.full_like(gradient, _GRADIENT)

    def meddle(_: Graph, weights: list[torch.Tensor], hooks: contextlib.ExitStack) -> None:
        if observers.training.steps.rounds == steady.point["round"]:
            steady.fire()
            reseed()
            for weight in weights:
                hooks.enter_context(hooked(weight, replace))

    observers.training.meddlers.append(meddle)
