"""Moves the output of the model's head in some forwards of an evaluation.

The point's `forwards` each have their number and that of the head among their layers. If `row` is
not None, only that sample is moved. Each `way` moves it to somewhere else.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook

from ..observers import Observers, digests
from ..observers.evaluations import is_layer
from ..probing import guard, sources
from . import Intervention

_FAR = 8.0


def _labels(output: torch.Tensor, held: dict[str, torch.Tensor]) -> torch.Tensor | None:
    """A model's own inputs are the least likely."""
    for each in reversed(held.values()):
        fits = each.dtype is torch.int64 and each.shape == output.shape[:-1] and each.numel()
        if fits and 1 < output.shape[-1] > int(each.max()):
            return each.clamp(min=0)
    return None


def _moved(output: torch.Tensor, labels: torch.Tensor | None, way: int) -> torch.Tensor:
    """An accuracy is sure to change only if the labels are known."""
    reach = _FAR + 2 * output.abs().max()
    if labels is not None and way < 2:
        is_any_right = bool((output.argmax(-1) == labels).any())
        push = torch.zeros_like(output).scatter_(-1, labels[..., None], 1) * reach
        return output - push if is_any_right != bool(way) else output + push
    if way == 2:
        return torch.cat([-output[:1], output[1:]])
    # One score for each candidate is ranked along the last dimension but one.
    shape = output.shape[-2:] if output.dim() > 2 and output.shape[-1] == 1 else output.shape[-1:]
    ramp = torch.linspace(0.5, 2, shape.numel(), dtype=output.dtype).view(shape)
    return output + reach * (-ramp if way else ramp)


def arm(move: Intervention, observers: Observers) -> None:
    heads = dict(move.point["forwards"])
    row = move.point["row"]
    rows = slice(None) if row is None else slice(row, row + 1 or None)

    def shift(output: Any, has_channels: bool, held: dict[str, torch.Tensor]) -> None:
        with guard(), digests.unseen():
            found = map(digests.readable, digests.found_in(output, (torch.Tensor,)))
            values = next((x for x in found if x is not None and x.is_floating_point()), None)
            if values is not None and values.dim():
                if values.dim() > (2 if has_channels else 3):
                    values = values.movedim(1, -1)  # as for the classes of each pixel
                labels = _labels(values, held)
                labels = None if labels is None else labels[rows]
                values[rows] = _moved(values[rows], labels, move.point["way"])
                move.fire()

    def begin(number: int, inputs: Any) -> Callable[[], None]:
        if number not in heads:
            return lambda: None
        layers: list[torch.nn.Module] = []
        held: dict[str, torch.Tensor] = {}
        with guard():
            held = sources.variables(inputs)

        def note(module: torch.nn.Module, _: Any, output: Any) -> None:
            if is_layer(module):
                layers.append(module)
                if len(layers) == heads[number]:
                    shift(output, hasattr(module, "out_channels"), held)

        return register_module_forward_hook(note).remove

    observers.training.forwards.evaluations.around.append(begin)
