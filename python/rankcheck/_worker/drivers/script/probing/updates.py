"""Takes the gradient that each update gets, sees what the update makes of it, and undoes that."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from ....base import patches, where
from ....base.channel import Message
from ....c10d import calls
from ....gpus.operators import Operators, tensors_in
from ..observers import digests
from . import guard
from .pieces import Piece
from .weights import Weights


@dataclass
class Given:
    """What one tensor's update has got."""

    tensor: torch.Tensor
    pieces: list[Piece]
    gradients: list[torch.Tensor] | None  # a sketch for each piece
    rate: float = 1
    line: str = ""
    before: torch.Tensor | None = None
    updates: list[torch.Tensor] = field(default_factory=list)

    def keep(self) -> None:
        if (values := digests.readable(self.tensor)) is not None:
            self.before = values.detach().clone()

    def undo(self) -> None:
        values, before, self.before = digests.readable(self.tensor), self.before, None
        if values is not None and before is not None and before.shape == values.shape:
            change = before - values
            self.updates = [each.sketch(change) for each in self.pieces]
            values.data.copy_(before)

    def describe(self) -> Iterator[Message]:
        for number, piece in enumerate(self.pieces):
            gradient = self.gradients[number].tolist() if self.gradients else []
            update = self.updates[number].tolist() if self.updates else []
            yield {**piece.describe(), "gradient": gradient, "update": update, "rate": self.rate}


def _gradient(tensor: Any) -> torch.Tensor | None:
    """An optimizer's arithmetic would add up a DTensor's partial sums."""
    gradient = tensor.grad
    if hasattr(gradient, "placements") and gradient.placements != tensor.placements:
        gradient = gradient.redistribute(placements=tensor.placements)
    local = getattr(gradient, "_local_tensor", gradient)
    local = local.trigger_wait() if hasattr(local, "trigger_wait") else local
    with digests.unseen():
        return digests.readable(local)


def _given(weights: Weights, tensor: torch.Tensor, scale: float = 1) -> Given:
    pieces, gradient = weights.pieces_of(tensor), _gradient(tensor)
    with digests.unseen():
        sketches = None if gradient is None else [x.sketch(gradient) / scale for x in pieces]
    return Given(tensor, pieces, sketches)


class Steps:
    """Those of torch.optim's optimizers. Where one calls another, the innermost counts."""

    def __init__(self, weights: Weights, on_step: Callable[[list[Given], bool], None]) -> None:
        """`on_step` is also told whether the step has made collectives."""
        self.rate = 1.0  # in the place of the script's
        self._weights, self._on_step = weights, on_step
        self._open: list[list[Given] | None] = []  # None for a step that has called another
        self._rates: dict[int, float] = {}
        patches.wrap("torch.optim.Optimizer.profile_hook_step", self._hook)

    def _hook(self, real: Any, step: Any) -> Any:
        @functools.wraps(step)
        def intervening(optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
            return self._step(step, optimizer, args, kwargs)

        return real(intervening)

    def _step(self, step: Any, optimizer: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        # A closure may hold the whole forward and backward pass, and the clipping.
        loss = None
        if closure := next((x for x in (*args[:1], kwargs.get("closure")) if callable(x)), None):
            with torch.enable_grad():
                loss = closure()
            args = [(lambda: loss) if each is closure else each for each in args]
            kwargs = {k: (lambda: loss) if v is closure else v for k, v in kwargs.items()}
        is_outermost = not self._open
        given: list[Given] = []
        with guard():
            self._open[:] = [None] * len(self._open)
            given = self._take(optimizer)
        self._open.append(given)
        del given
        made = calls.made
        try:
            with self._plainly(optimizer):
                result = step(optimizer, *args, **kwargs)
        finally:
            own = self._open.pop()
        with guard(), digests.unseen():
            for each in own or ():
                each.undo()
        if own is not None:
            self._on_step(own, calls.made > made)
        if is_outermost:
            self._rates.clear()
        return result

    def _take(self, optimizer: Any) -> list[Given]:
        # A fused optimizer divides by the loss scale itself.
        scale = getattr(optimizer, "grad_scale", None)
        line, found = where.here(), []
        for group in optimizer.param_groups:
            rate = group.get("initial_lr") or group.get("lr") or optimizer.defaults.get("lr") or 1
            for tensor in group["params"]:
                given = _given(self._weights, tensor, float(scale) if torch.is_tensor(scale) else 1)
                given.rate, given.line = self._rates.setdefault(id(tensor), float(rate)), line
                with digests.unseen():
                    given.keep()
                found.append(given)
        return found

    @contextlib.contextmanager
    def _plainly(self, optimizer: Any) -> Iterator[None]:
        """So that the update shows the gradient alone, even in a warm-up or in half precision."""
        groups = optimizer.param_groups
        plain = {"lr": self.rate, "weight_decay": 0.0}
        saved = [
            {key: group[key] for key in plain if group.get(key) is not None} for group in groups
        ]
        for group, own in zip(groups, saved, strict=True):
            group.update({key: own[key] * 0 + plain[key] for key in own})
        try:
            yield
        finally:
            for group, own in zip(groups, saved, strict=True):
                group.update(own)


class ByHand(Operators):
    """For a script with no optimizer. It is on from a backward pass to the next forward.

    A weight's gradient is what `grad` holds when the weight is last used before it has changed.
    """

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self._weights = weights
        self._given: dict[int, Given] = {}
        self.has_calls = False  # between two of its uses of the weights
        self._calls: int | None = None
        with digests.unseen():
            trained = (x for x in weights.named.values() if x.requires_grad and x.is_leaf)
            self._watched = {_address(each): each for each in trained}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with guard(), digests.unseen():
            for address in {
                *map(_address, tensors_in([args, kwargs or {}]))
            } & self._watched.keys():
                self._use(self._watched[address])
        return op(*args, **(kwargs or {}))

    def _use(self, weight: torch.Tensor) -> None:
        self.has_calls |= self._calls not in (None, calls.made)
        self._calls = calls.made
        earlier = self._given.get(id(weight))
        if weight.grad is not None and not (earlier and _has_changed(earlier)):
            self._given[id(weight)] = given = _given(self._weights, weight)
            given.line = where.here()
            given.keep()

    def undo(self) -> list[Given]:
        with digests.unseen():
            changed = [*filter(_has_changed, given := self._given.values())]
            if not any(bool(x.any()) for each in given for x in each.gradients or ()):
                changed = [*given]  # With no gradient, a step changes nothing.
            for each in changed:
                each.undo()
        return changed


def _address(tensor: torch.Tensor) -> int | None:
    values = digests.readable(tensor)
    return None if values is None else values.data_ptr()


def _has_changed(given: Given) -> bool:
    values = digests.readable(given.tensor)
    return values is not None and given.before is not None and not values.equal(given.before)
