"""Takes training steps with a loss under DistributedDataParallel, or alone as one process would.

native/drivers/loss.h describes the tasks and the answers.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import importlib
import inspect
import random
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from .. import tensors
from ..channel import Message
from ..groups import Place
from ..loading import load
from ..loss_binding import LossBinding
from ..rank import seed_generators

# What DDP imports on first use. That takes seconds, so the host does it once for all ranks.
_LAZY_IMPORTS = ("torch._dynamo", "torch.distributed._functional_collectives")
# One process repeats a step this often for its first few steps, and for a loss that may be random.
_WARY_REPEATS = 16
_WARY_STEPS = 4
_HAS_INIT_SYNC = "init_sync" in inspect.signature(DistributedDataParallel).parameters
_FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


class _DtypeWatch(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.seen: set[torch.dtype] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.seen.add(result.dtype)
        return result


def _generator_states() -> tuple[Any, ...]:
    numpy_random = sys.modules.get("numpy.random")
    _, keys, *rest = numpy_random.get_state() if numpy_random else (None, b"")
    on_gpu = tensors.read(torch.cuda.get_rng_state()) if torch.cuda.is_initialized() else b""
    return random.getstate(), tensors.read(torch.get_rng_state()), on_gpu, bytes(keys), rest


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
        self.watch = _DtypeWatch()

    def forward(self, roles: list[str], batch: list[torch.Tensor]) -> torch.Tensor:
        inputs = [
            given @ self.weight.T if role == "features" else given.clone()
            for role, given in zip(roles, batch, strict=True)
        ]
        with self.watch:
            loss = self.call(inputs)
        if not isinstance(loss, torch.Tensor):
            raise TypeError(f"the loss must be a tensor, and is a {type(loss).__name__}")
        if loss.numel() != 1 or not loss.is_floating_point():
            raise TypeError(f"the loss must be one float, and is {loss.dtype}{list(loss.shape)}")
        if not loss.requires_grad:
            raise RuntimeError("the loss has no gradient: it is detached from the features")
        self.watch.seen |= {loss.dtype, self.weight.dtype}
        # DDP would wait for ever for a parameter that this step does not use.
        return sum((each.flatten()[:0].sum() for each in self.own.values()), loss.sum())


def _distributed(model: _Model) -> DistributedDataParallel:
    # The weight is the same on all ranks, and most of a step's collectives would go to ensure it.
    has_only_weight = len([*model.parameters(), *model.buffers()]) == 1
    options: Message = {"init_sync": False} if has_only_weight and _HAS_INIT_SYNC else {}
    return DistributedDataParallel(model, **options)


@dataclasses.dataclass
class _Step:
    answer: Message
    epsilon: float  # of the coarsest dtype
    finite: bool
    drew: bool


class Driver:
    def __init__(self, name: str, arguments: Message) -> None:
        self._binding = LossBinding(load(name), arguments)
        self.description = {**self._binding.description, "any_device": True}
        self._steps = 0
        self._varies = False
        gc.disable()
        for module in _LAZY_IMPORTS:
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
        gc.enable()

    def _step(
        self, task: Message, place: Place, batch: list[Any], weight: torch.Tensor, repeat: int = 0
    ) -> _Step:
        # DDP hands rank 0's parameters to all, so they start as those of the one process.
        seed_generators(task["seed"] + place.rank)
        offered = {"world": place.world, "rank": place.rank, "width": len(weight)}
        model = _Model(weight, *self._binding.fresh(len(batch), offered, place.group(None)))
        is_alone = "nudge" in task
        stepped = model if is_alone else _distributed(model)
        seed_generators(task["seed"] + place.rank + (repeat + 1) * 1_000_003)
        before = is_alone and _generator_states()
        loss = stepped(task["inputs"], batch)
        # The engine keeps the watch on for backward functions that are written in Python.
        with model.watch:
            engine: Any = torch.autograd.Variable._execution_engine
            engine.run_backward(
                (loss,), (torch.ones_like(loss),), False, False, (),
                allow_unreachable=True, accumulate_grad=True,
            )  # fmt: skip
        named = [("model", model.weight), *model.own.items()]
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for _, p in named]
        dtypes = [dtype for dtype in _FLOATS if dtype in model.watch.seen]
        answer = {
            "parameters": [{"name": name, "size": each.numel()} for name, each in named],
            "gradient": tensors.describe(torch.cat([g.flatten().double() for g in gradients])),
            "dtypes": [str(dtype).removeprefix("torch.") for dtype in dtypes],
        }
        epsilon = torch.finfo(dtypes[-1]).eps
        drew = is_alone and _generator_states() != before
        return _Step(answer, epsilon, bool(loss.isfinite()), drew)

    def _study(self, take: Callable[..., _Step], weight: torch.Tensor, nudge: Any) -> Message:
        """The answer of the one process, with what tells chance and rounding from a fault."""
        first = take(weight)
        nudged = take((weight * (1 + first.epsilon * nudge)).to(weight.dtype))
        self._steps += 1
        self._varies |= first.drew
        others: list[Message] = []
        for repeat in range(_WARY_REPEATS if self._varies or self._steps <= _WARY_STEPS else 1):
            again = take(weight, repeat + 1).answer["gradient"]
            if again != first.answer["gradient"]:
                others.append(again)
            if len(others) == 2:
                break
        self._varies |= bool(others)
        studied = {"nudged": nudged.answer["gradient"], "others": others, "draws": self._varies}
        return {**first.answer, **studied, "finite": first.finite}

    def run(self, task: Message, place: Place) -> Message:
        def make(sent: Message) -> torch.Tensor:
            dtype = tensors.DTYPES[sent["dtype"]]
            return tensors.make(place.channel.part(sent), dtype, sent["shape"], place.device)

        # The tensors come first: their bytes are valid only until the next message.
        weight = make(task["weight"])
        nudge = make(task["nudge"]) if "nudge" in task else None
        answers = []
        for batch in [[make(sent) for sent in step] for step in task["steps"]]:
            take = functools.partial(self._step, task, place, batch)
            answers.append(
                take(weight).answer if nudge is None else self._study(take, weight, nudge)
            )
        return {"steps": answers}
