"""Takes training steps with a loss under DistributedDataParallel, or alone as one process would.

native/drivers/loss.h describes the tasks and the answers.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from ...base import tensors
from ...base.channel import Message
from ...base.loading import load
from ...rank.life import seed_generators
from ...rank.place import Place
from ...rank.world import calls_made
from .. import backward
from ..watches import DtypeWatch, generator_states
from .binding import LossBinding

# One process repeats a run this often for its first few runs, and for a loss that may be random.
_WARY_REPEATS = 16
_WARY_RUNS = 4
_HAS_INIT_SYNC = "init_sync" in inspect.signature(DistributedDataParallel).parameters


class OtherSort(TypeError):
    """The harness knows this by its name, and takes it for wrong usage."""


def _require_scalar(loss: Any) -> None:
    parts = (
        loss.items()
        if isinstance(loss, Mapping)
        else enumerate(loss)
        if isinstance(loss, (tuple, list))
        else ()
    )
    keys = [key for key, part in parts if isinstance(part, torch.Tensor) and part.numel() == 1]
    if keys:
        raise OtherSort(
            f"the loss returns a {type(loss).__name__}, and this kind takes one scalar. Check a "
            "wrapper that returns what you call backward() on, such as\n\n"
            f"    def subject(features, targets):\n        return your_loss(...)[{keys[0]!r}]\n"
        )
    if not isinstance(loss, torch.Tensor):
        raise TypeError(f"the loss must be a tensor, and is a {type(loss).__name__}")
    if loss.numel() != 1 or not loss.is_floating_point():
        raise TypeError(f"the loss must be one float, and is {loss.dtype}{list(loss.shape)}")
    if not loss.requires_grad:
        raise RuntimeError("the loss has no gradient: it is detached from the features")


class _Model(torch.nn.Module):
    """The loss is part of the model, so that DDP also averages the loss's own parameters."""

    def __init__(
        self, weight: torch.Tensor, loss: Any, call: Callable[[Sequence[torch.Tensor]], Any]
    ) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(weight.clone())
        self.own: dict[str, torch.nn.Parameter] = {}
        if isinstance(loss, torch.nn.Module):
            self.loss = loss.to(weight.device, weight.dtype)
            self.own = {name: each for name, each in loss.named_parameters() if each.requires_grad}
        self.call = call
        self.watch = DtypeWatch()
        self.communicates = False

    def forward(self, roles: list[str], batch: list[torch.Tensor]) -> Any:
        inputs = [
            given @ self.weight.T if role == "features" else given.clone()
            for role, given in zip(roles, batch, strict=True)
        ]
        before = calls_made()
        with self.watch:
            loss = self.call(inputs)
        self.communicates = calls_made() > before
        _require_scalar(loss)
        self.watch.seen |= {loss.dtype, self.weight.dtype}
        return loss


def _distributed(model: _Model, task: Message) -> DistributedDataParallel:
    # The weight is the same on all ranks, and most of a step's collectives would go to ensure it.
    has_only_weight = len([*model.parameters(), *model.buffers()]) == 1
    options: Message = {"init_sync": False} if has_only_weight and _HAS_INIT_SYNC else {}
    return DistributedDataParallel(model, find_unused_parameters=task["find_unused"], **options)


@dataclasses.dataclass
class _Step:
    answer: Message
    epsilon: float  # of the coarsest dtype
    finite: bool
    drew: bool


def _step(model: _Model, stepped: Any, task: Message, batch: list[Any], place: Place) -> _Step:
    is_alone = "alone" in task
    before = is_alone and generator_states()
    model.zero_grad()
    model.watch.seen.clear()
    loss = stepped(task["inputs"], batch)
    # The engine keeps the watch on for backward functions that are written in Python.
    with model.watch:
        backward.run([loss], [torch.ones_like(loss)])
    named = [("model", model.weight), *model.own.items()]
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for _, p in named]
    dtypes = model.watch.floats()
    answer = {
        "parameters": [{"name": name, "size": each.numel()} for name, each in named],
        "gradient": tensors.describe(torch.cat([g.flatten().double() for g in gradients])),
        "dtypes": dtypes,
        "unused": [name for name, each in model.own.items() if each.grad is None],
        "communicates": model.communicates,
    }
    drew = is_alone and generator_states() != before
    return _Step(answer, torch.finfo(tensors.DTYPES[dtypes[-1]]).eps, bool(loss.isfinite()), drew)


class Driver:
    def __init__(self, name: str, arguments: Message) -> None:
        self.subject = load(name)
        self._binding = LossBinding(self.subject, arguments)
        self.description = {**self._binding.description, "any_device": True}
        self._runs = 0
        self._varies = False

    def _run(
        self, task: Message, place: Place, batches: list[Any], weight: torch.Tensor, repeat: int = 0
    ) -> list[_Step]:
        # DDP hands rank 0's parameters to all, so they start as those of the one process.
        seed_generators(task["seed"] + place.rank)
        offered = {"world": place.world, "rank": place.rank, "width": len(weight)}
        model = _Model(weight, *self._binding.fresh(len(batches[0]), offered, place.group(None)))
        stepped = model if "alone" in task else _distributed(model, task)
        seed_generators(task["seed"] + place.rank + (repeat + 1) * 1_000_003)
        steps = [_step(model, stepped, task, batch, place) for batch in batches]
        if stepped is not model and steps[-1].answer["unused"] and not task["find_unused"]:
            # DDP objects to a gradient that never came only in the next step, which training has.
            _step(model, stepped, task, batches[-1], place)
        return steps

    def _study(
        self, take: Callable[..., list[_Step]], weight: torch.Tensor, nudge: Any
    ) -> list[Message]:
        """The answers of the one process, with what tells chance and rounding from a fault."""
        steps = take(weight)
        nudged = take((weight * (1 + steps[0].epsilon * nudge)).to(weight.dtype))
        self._runs += 1
        self._varies |= any(step.drew for step in steps)
        others: list[list[Message]] = [[] for _ in steps]
        for repeat in range(_WARY_REPEATS if self._varies or self._runs <= _WARY_RUNS else 1):
            for step, again, found in zip(steps, take(weight, repeat + 1), others, strict=True):
                if again.answer["gradient"] != step.answer["gradient"]:
                    found.append(again.answer["gradient"])
            if len(others[-1]) == 2:
                break
        self._varies |= any(others)
        for step, moved, found in zip(steps, nudged, others, strict=True):
            step.answer.update(nudged=moved.answer["gradient"], others=found)
            step.answer.update(draws=self._varies, finite=step.finite)
        return [step.answer for step in steps]

    def run(self, task: Message, place: Place) -> Message:
        def make(sent: Message) -> torch.Tensor:
            dtype = tensors.DTYPES[sent["dtype"]]
            return tensors.make(sent["bytes"], dtype, sent["shape"], place.device)

        weight = make(task["weight"])
        nudge = make(task["nudge"]) if "nudge" in task else None
        answers: list[Message] = []
        for batches in [[list(map(make, step)) for step in run] for run in task["runs"]]:
            take = functools.partial(self._run, task, place, batches)
            if nudge is None:
                answers += [step.answer for step in take(weight)]
            else:
                answers += self._study(take, weight, nudge)
        return {"steps": answers}
