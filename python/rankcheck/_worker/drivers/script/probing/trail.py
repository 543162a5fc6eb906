"""Notes the modules of the first forward passes, each with its line and the start of its output."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook

from ....base import where
from ....base.channel import Message
from .. import events
from ..observers import digests
from . import forwards, guard
from .weights import Weights

_MOST_MODULES = 4096
_VALUES = 32


class Trail:
    def __init__(self, weights: Weights) -> None:
        self.dtypes: set[torch.dtype] = set()
        self._weights = weights
        self._modules: dict[int, Message] = {}  # by id, in the order in which they have returned
        self._hook = register_module_forward_hook(self._note)

    def _note(self, module: torch.nn.Module, _: Any, output: Any) -> None:
        if id(module) in self._modules or not (forwards.is_learning() and events.is_rank()):
            return
        # A checkpointed layer counts its operators.
        with guard(), digests.unseen(), digests.without_dispatch_modes():
            self._weights.note_call(module)
            found = map(_whole, digests.found_in(output, (torch.Tensor,), most=16))
            floats = [each for each in found if each is not None and each.is_floating_point()]
            self.dtypes |= {each.dtype for each in floats}
            if len(self._modules) < _MOST_MODULES:
                first = next((each for each in floats if each.dim() > 1), None)
                name = self._weights.models.path(module)
                self._modules[id(module)] = {
                    "name": name,
                    "label": f"{type(module).__name__} {name}" if name[0].isdigit() else name,
                    "where": where.here(),
                    "width": 0 if first is None else first.shape[-1],
                    "output": [] if first is None else _start_of(first),
                }

    def end(self) -> None:
        self._hook.remove()
        events.tell("trail", modules=[*self._modules.values()])


def _whole(output: torch.Tensor) -> torch.Tensor | None:
    """None for a DTensor whose ranks each have a term of a sum."""
    is_term = any(each.is_partial() for each in getattr(output, "placements", ()))
    return None if is_term else digests.readable(output)


def _start_of(output: torch.Tensor) -> list[float]:
    """It comes from the first sample, however many others the batch has."""
    return output[(0,) * (output.dim() - 1)][:_VALUES].double().tolist()
