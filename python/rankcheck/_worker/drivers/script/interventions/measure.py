"""Measures the gradient that the optimizers get in the script's first rounds, and then ends it.

A round lasts from one backward pass until that line comes again after a step. Each starts from the
same weights. The point's `gains` multiply the rank's own gradients, one for each round: a small one
keeps any clipping from hiding a wrong scale, and a large one makes it bite. `is_first` says that
the run leaves its weights for the others, and `rank` is the rank's number.
"""

from __future__ import annotations

import contextlib
import functools
import math
from dataclasses import dataclass, field
from typing import Any

import torch

from ....base import where
from ....c10d import calls
from ....gpus import graphs
from .. import events
from ..observers import Observers, digests
from ..observers.backwards import Graph, hooked
from ..probing import forwards, give_up, guard
from ..probing.stash import Stash
from ..probing.trail import Trail
from ..probing.updates import ByHand, Given, Steps
from ..probing.weights import Weights
from . import Intervention

_MOST_PASSES = 2048
_MOST_STEPS = 16  # in a round whose first line never comes again
_OWN_GRADIENTS = 8
# Under float16 a scaled loss starts from so much less, and a weight's gradient has little room.
_ROOM = 2.0**8
_GAINS_IN_HALF = (1.0, 2.0**5)


@dataclass
class _Round:
    line: str = ""
    passes: int = 0
    steps: int = 0
    losses: list[float] = field(default_factory=list)
    gains: set[float] = field(default_factory=set)
    given: dict[int, Given] = field(default_factory=dict)  # by the tensor's id
    has_calls: bool = False  # within an update


class _Measure:
    def __init__(self, measure: Intervention, observers: Observers) -> None:
        self._measure, point = measure, measure.point
        self._gains: list[float] = point["gains"]
        self._weights = Weights(Stash(measure.folder), point["rank"], point["is_first"])
        self._trail = Trail(self._weights)
        self._steps = Steps(self._weights, self._step)
        self._number, self._round, self._earlier = 0, _Round(), _Round()
        self._room: float | None = None  # of the pass in hand, once its loss is known
        self._own: set[str] = set()
        self._by_hand: ByHand | None = None
        observers.training.before.append(self._begin_pass)
        observers.training.meddlers.append(self._meddle)
        observers.training.after.append(self._end_pass)
        observers.before_end.append(self._end)
        forwards.before.insert(0, lambda *_: self._end_by_hand())

    def _begin_pass(self) -> None:
        with guard():
            self._end_by_hand()
            line, self._room = where.here(), None
            self._weights.models.is_making = False
            if self._round.steps and (line == self._round.line or self._round.steps > _MOST_STEPS):
                self._close()
            self._round.line = self._round.line or line
            self._round.passes += 1
            self._steps.rate = max(1, 1 / (self._gains[self._number] or 1))
        # It may drop every step whose gradient is large.
        if self._round.passes > (8 + 4 * self._earlier.passes if self._number else _MOST_PASSES):
            self._measure.end()

    def _take_loss(self, graph: Graph, hooks: contextlib.ExitStack) -> float:
        loss: Any = graph.loss
        if loss is None or loss.numel() != 1:
            return 1
        value = float(getattr(loss, "_local_tensor", loss).detach())
        self._round.losses.append(value)
        if torch.float16 not in self._trail.dtypes or not _ROOM < abs(value) < math.inf:
            return 1
        hooks.enter_context(hooked(loss, lambda gradient: gradient / _ROOM))
        return _ROOM

    def _meddle(
        self, graph: Graph, leaves: list[torch.Tensor], hooks: contextlib.ExitStack
    ) -> None:
        if graphs.is_capturing():
            give_up("a CUDA graph takes its first steps")
            self._measure.end()
        with guard():
            self._room = room = self._room or self._take_loss(graph, hooks)
            gain = self._gains[self._number]
            for leaf in leaves:
                is_half = leaf.dtype is torch.float16 and gain > 0
                factor = _GAINS_IN_HALF[gain > 1] if is_half else gain * room
                self._round.gains.add(factor / room)
                hooks.enter_context(hooked(leaf, functools.partial(self._scale, leaf, factor)))

    def _scale(self, leaf: torch.Tensor, factor: float, gradient: Any) -> Any:
        if gradient is None:
            return None
        if self._measure.point["tells_own"] and len(self._own) < _OWN_GRADIENTS:
            with guard():
                self._tell_of_own(leaf, gradient)
        if not hasattr(gradient, "placements"):
            return gradient * factor
        # A DTensor's own product may reduce it, and torch 2.7 then remembers the first factor.
        scaled = gradient.detach()
        scaled._local_tensor = gradient._local_tensor * factor
        return scaled

    def _tell_of_own(self, leaf: torch.Tensor, gradient: torch.Tensor) -> None:
        """The rank's gradient from its own batch, before anything reduces it."""
        for piece in self._weights.pieces_of(leaf):
            with digests.unseen():
                values = digests.readable(gradient)
                is_whole = values is not None and len(piece.positions) == piece.size
                if values is not None and is_whole and piece.name not in self._own:
                    events.tell("own", name=piece.name, gradient=piece.sketch(values).tolist())
            self._own.add(piece.name)

    def _end_pass(self) -> None:
        if not self._weights.optimized:
            with guard():
                self._by_hand = ByHand(self._weights).__enter__()

    def _end_by_hand(self) -> None:
        by_hand, self._by_hand = self._by_hand, None
        if by_hand:
            by_hand.__exit__(None, None, None)
            if given := by_hand.undo():
                self._step(given, by_hand.has_calls)

    def _step(self, given: list[Given], has_calls: bool) -> None:
        now = self._round
        if not now.passes:
            return
        self._measure.fire()
        now.steps, now.has_calls = now.steps + 1, now.has_calls or has_calls
        now.given = {**{id(each.tensor): each for each in given}, **now.given}
        if self._number and now.given.keys() >= self._earlier.given.keys():
            with guard():
                self._close()

    def _close(self) -> None:
        self._tell()
        self._number, self._earlier, self._round = self._number + 1, self._round, _Round()
        if self._number == len(self._gains):
            self._measure.end()

    def _end(self) -> None:
        with guard():
            self._end_by_hand()
            if self._round.steps:
                self._tell()

    def _tell(self) -> None:
        now, given = self._round, self._round.given.values()
        if not self._number:
            self._trail.end()
        with digests.unseen():
            dtypes = {*self._trail.dtypes, *(each.tensor.dtype for each in given)}
            events.tell(
                "measured",
                losses=[now.losses[0], sum(now.losses)] if now.losses else [],
                gains=sorted(now.gains),
                passes=now.passes,
                values=sum(each.tensor.numel() for each in given),
                is_by_hand=not self._weights.optimized,
                dtypes=[str(each).removeprefix("torch.") for each in dtypes],
                reduced=sorted(calls.reduced),
                has_calls=now.has_calls,
                where=next(iter(given)).line if given else "",
                parts=[part for each in given for part in each.describe()],
            )
        now.steps = 0


def arm(measure: Intervention, observers: Observers) -> None:
    forwards.install()
    _Measure(measure, observers)
