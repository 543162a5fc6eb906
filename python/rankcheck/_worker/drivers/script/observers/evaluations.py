"""Watches the forward passes that learn nothing. Those that follow each other make a stretch."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook

from ....base import where
from .. import events
from . import digests

# Gets the forward's number and its inputs. What it returns is called once the forward is over.
Listener = Callable[[int, Any], Callable[[], None]]


def is_layer(module: torch.nn.Module) -> bool:
    """The last of these to return is the model's head."""
    return bool(module._parameters) and all(
        next(part.parameters(), None) is None for part in module.children()
    )


def _chance() -> object:
    numpy = sys.modules.get("numpy.random")
    with digests.unseen():
        own = digests.of_tensor(torch.default_generator.get_state())
    return own, random.getstate(), numpy and numpy.get_state()[2]


class Evaluations:
    def __init__(self) -> None:
        self.count = 0
        self.around: list[Listener] = []  # for interventions
        self._model: int | None = None  # the id of the first module of the stretch in hand
        self._chance: object = None  # the generators' state after its first forward

    def end_stretch(self) -> None:
        self._model = None

    def forward(self, module: torch.nn.Module, inputs: Any, call: Callable[[], Any]) -> None:
        if self._model not in (None, id(module)):
            call()
            return
        is_first, self._model = self._model is None, id(module)
        endings = [listener(self.count, inputs) for listener in self.around]
        layers: list[bool] = []
        has_drawn = not is_first and self._chance is not None and self._chance != _chance()
        if is_first:
            with digests.unseen():
                digest = digests.of_batch(inputs)
            hook = register_module_forward_hook(lambda each, *_: layers.append(is_layer(each)))
            endings.append(hook.remove)
        try:
            call()
        finally:
            for end in endings:
                end()
        start = None
        if is_first:
            is_resting = not module.training and any(x.requires_grad for x in module.parameters())
            start = {
                "digest": digest,
                "layers": sum(layers),
                "is_resting": is_resting,
                "where": where.here(),
            }
        self._chance = _chance() if is_first else None
        events.tell("evaluated", number=self.count, start=start, has_drawn=has_drawn)
        self.count += 1
