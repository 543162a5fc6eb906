"""Tells of each round of training in such detail that a restart can be held to it.

A round lasts from a backward pass to the first after a step. Of a tensor we tell a glimpse, which
is its digest and its first few values.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.optim import lr_scheduler
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ....base import patches, table
from ....base.channel import Message
from .. import events
from ..observers import Observers, digests
from ..observers.backwards import Graph
from ..observers.forwards import Fed
from ..observers.rows import tables_in
from . import Intervention

_MOST_SAMPLES = 512
_MOST_SKETCHED = 16
_MOST_COPIES = 256
_SCHEDULERS = (lr_scheduler.LRScheduler, lr_scheduler.ReduceLROnPlateau)
_AMP: Any = torch.amp if hasattr(torch.amp, "GradScaler") else torch.cuda.amp


@contextmanager
def _observing() -> Iterator[None]:
    with patches.guard(table.SAVES, "a round of training"), digests.unseen():
        yield


def _values(tensor: torch.Tensor | None) -> list[float]:
    first = digests.first_values(tensor)
    return [] if first is None or first.is_complex() else first.double().tolist()


def _glimpses(named: dict[str, Any]) -> list[list[Any]]:
    found: list[list[Any]] = []
    for name, value in named.items():
        if isinstance(value, int | float):
            found.append([name, 1, digests.of_parts(value), [float(value)]])
        elif isinstance(value, torch.Tensor) and (values := _values(value)):
            found.append([name, *digests.of_weight(value), values])
    return found


def _rows(inputs: Any) -> list[int]:
    first = tables_in(inputs)[:1]
    return [digests.of_tensor(row) or 0 for table in first for row in table[:_MOST_SAMPLES]]


def _surroundings(weight: torch.Tensor | None) -> dict[str, Any]:
    """What no call would show us: schedulers, loss scalers, and tensors like this weight."""
    counters, scales, copies = [], [], []
    for each in gc.get_objects():
        if issubclass(type(each), _SCHEDULERS):
            counters.append(int(getattr(each, "last_epoch", 0)))
        elif issubclass(type(each), _AMP.GradScaler):
            scales.append(float(each.get_scale()))
        elif issubclass(type(each), torch.Tensor) and weight is not None and not each.is_nested:
            copies += [each] if each.shape == weight.shape and each.is_floating_point() else []
    return {
        "counters": sorted(counters),
        "scales": sorted(scales),
        "copies": [values for values in map(_values, copies[:_MOST_COPIES]) if values],
    }


def _state_of(optimizer: Any, held: dict[str, torch.Tensor]) -> Message:
    states = ((name, optimizer.state.get(weight)) for name, weight in held.items())
    return {
        "optimizer": type(optimizer).__name__,
        "states": [[name, _glimpses(x if isinstance(x, dict) else {})] for name, x in states],
    }


class _Record:
    def __init__(self, record: Intervention, observers: Observers) -> None:
        self._record, self._observers = record, observers
        self._steps = observers.training.steps
        self._has_begun = False
        self._updates: dict[int, Message] = {}  # by the id of an optimizer that is stepping
        self._told = 0  # updates
        self._rows: list[int] = []

    def _is_detailed(self) -> bool:
        spans = self._record.point["detailed"]
        return any(first <= self._steps.rounds < end for first, end in spans)

    def begin_round(self, number: int) -> None:
        self._record.fire()
        self._has_begun = True
        with _observing():
            weights = self._steps.weights()
            # A primed name is a gathered copy, which only some rounds have.
            own = [x for name, x in weights.items() if not name.endswith("'") and _values(x)]
            # The first rows of an embedding may never be trained, and the last layer always is.
            head = next((x for x in reversed(own) if x.dim() > 1), None)
            sketched = own[:: len(own) // _MOST_SKETCHED + 1]
            is_searched = number in self._record.point["searched"]
            events.tell(
                "round",
                number=number,
                sketch=[value for each in sketched for value in _values(each)],
                head=_values(head),
                weights=_glimpses(weights) if self._is_detailed() else None,
                surroundings=_surroundings(head) if is_searched else None,
            )

    def feed(self, inputs: Any) -> None:
        with _observing():
            self._rows = self._rows or _rows(inputs)

    def begin_pass(self, graph: Graph, fed: Fed) -> None:
        rows, self._rows = self._rows, []
        last = self._observers.loaders.last()
        with _observing():
            events.tell(
                "fed",
                inputs=fed.batch,
                # Indices in their order say nothing of a data set that was cut or dealt anew.
                indices=digests.of_parts(last.facts["size"], last.indices)
                if last
                and last.indices
                and (last.facts["shuffles"] or last.indices != sorted(last.indices))
                else None,
                samples=last.indices[:_MOST_SAMPLES] if last and last.indices else rows,
                loader_pass=last.number if last else None,
                epoch=last.facts["epoch"] if last else None,
                loss=_values(graph.loss)[:1],
            )

    def before_step(self, optimizer: Any, *_: Any) -> None:
        if not events.is_rank():
            return
        with _observing():
            groups, held = optimizer.param_groups, self._held_by(optimizer)
            self._updates[id(optimizer)] = {
                **_state_of(optimizer, held),
                "rates": [float(each["lr"]) for each in groups if each.get("lr") is not None],
                "weights": _glimpses(held),
            }

    def _held_by(self, optimizer: Any) -> dict[str, torch.Tensor]:
        held = [each for group in optimizer.param_groups for each in group["params"]]
        return self._steps.names.of(held if self._is_detailed() else [])

    def scaled_step(self, call: Any, _: Any, optimizer: Any, *__: Any, **___: Any) -> None:
        """A restart with a new loss scale may skip all of its first steps, and so show no state."""
        told = self._told
        call()
        if self._told == told and self._has_begun and isinstance(optimizer, torch.optim.Optimizer):
            with _observing():
                state = _state_of(optimizer, self._held_by(optimizer))
                events.tell("update", **state, rates=[], weights=[])

    def after_step(self, optimizer: Any, *_: Any) -> None:
        """Only now is its round known, since a closure makes the backward pass within the step.

        A step before any pass only makes the state that a checkpoint is loaded into.
        """
        update = self._updates.pop(id(optimizer), None)
        if update and self._has_begun:
            self._told += 1
            events.tell("update", **update)


def arm(record: Intervention, observers: Observers) -> None:
    own, training = _Record(record, observers), observers.training
    training.steps.round_begun.append(own.begin_round)
    training.forwards.on_inputs.append(own.feed)
    training.begun.append(own.begin_pass)
    register_optimizer_step_pre_hook(own.before_step)
    register_optimizer_step_post_hook(own.after_step)
    events.observe(f"{_AMP.__name__}.GradScaler.step", own.scaled_step)
