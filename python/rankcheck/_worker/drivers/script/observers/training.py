"""Watches models and optimizers: what the replicas hold after each step, and what they were fed."""

from __future__ import annotations

import collections
import gc
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from ....base import node, patches, table, where
from ....base.channel import Message
from ....rank.world import collectives_on
from .. import events
from . import digests
from .steps import Steps

# A script that trains model after model must be able to free the old ones.
_MAX_KEPT_MODELS = 4


@dataclass
class Replicated:
    """Parameters that one group of ranks shares. A "sharded" set has none, but shares a model."""

    sort: str
    group: Any
    members: list[int]
    model: int
    parameters: dict[str, torch.Tensor]
    is_synced: bool = False  # whether a forward since its last step has had DDP reduce gradients

    def digests(self, of_gradients: bool = False) -> list[int | None]:
        with torch._C.DisableTorchFunction():
            return [
                digests.of_tensor(each.grad if of_gradients else each)
                for each in self.parameters.values()
            ]

    def describe(self) -> Message:
        return {
            "sort": self.sort,
            "members": self.members,
            "model": self.model,
            "names": [*map(str, self.parameters)],
            "values": self.digests(),
            "calls": 0,
            "before": [],
            "gradients": [],
            "is_synced": True,
        }


def _replicated(sort: str, group: Any, model: int, parameters: dict[str, Any]) -> Replicated:
    return Replicated(
        sort, group, [*map(int, dist.get_process_group_ranks(group))], model, parameters
    )


def _gpus_of(parameters: list[torch.Tensor]) -> list[int]:
    if not (node.is_pretending and parameters):
        return []
    with torch._C.DisableTorchFunction():
        device = node.device_of(getattr(parameters[0], "_local_tensor", parameters[0]))
    return [] if device is None or device == node.CPU else [int(node.physical(device))]


def _names_of(parameters: list[torch.Tensor]) -> dict[int, str]:
    """An optimizer knows no names, so they come from the outermost module that holds each."""
    names: dict[int, str] = {}
    wanted = set(map(id, parameters))
    for found in gc.get_objects():
        if issubclass(type(found), torch.nn.Module) and "_modules" in vars(found):
            for name, parameter in torch.nn.Module.named_parameters(found):
                if id(parameter) in wanted and (len(name), name) > (
                    len(old := names.get(id(parameter), "")),
                    old,
                ):
                    names[id(parameter)] = name
    return names


def _settings(optimizer: Any) -> str:
    def shown(group: Message) -> str:
        plain = ((k, v.tolist() if isinstance(v, torch.Tensor) else v) for k, v in group.items())
        return " ".join(
            f"{key}={value}"
            for key, value in plain
            if value and isinstance(value, (int, float, tuple))
        )

    return "; ".join(map(shown, optimizer.param_groups))


def _data_group(module: Any) -> Any:
    """The ranks that a sharded model expects different data on; None for any other module."""
    bases = {base.__name__ for base in type(module).__mro__}
    if "FullyShardedDataParallel" in bases:
        return module.process_group
    if "FSDPModule" in bases:
        meshes = (getattr(each, "device_mesh", None) for each in module.parameters())
        mesh = next((each for each in meshes if each is not None), None)
        return None if mesh is None else mesh.get_group(0)
    return None


class Training:
    def __init__(self, steps: Steps, is_tracing: bool) -> None:
        self._is_tracing = is_tracing
        self._models: dict[int, Replicated] = {}  # by the id of the DDP
        self._wrapped: collections.Counter[tuple[int, ...]] = collections.Counter()
        self._ignored: set[int] = set()
        self._sharded: Replicated | None = None
        self._classes: dict[type, bool] = {}  # whether each may be a sharded model
        self._optimizers: weakref.WeakKeyDictionary[Any, tuple[int, list[int], list[Replicated]]]
        self._optimizers = weakref.WeakKeyDictionary()
        self._numbers = 0
        self._before: list[list[int | None]] = []
        self._fed: list[int] = []
        self._thread = threading.local()
        # For a forward that does not learn, and for one that does.
        self._has_fresh_batch = [False, False]
        events.observe(f"{table.DDP}.__init__", self._wrap, table.STEPS)
        events.observe(f"{table.DDP}.forward", self._forward)
        events.observe("torch.nn.Module.__call__", self._call)
        steps.before.append(self._begin_step)
        steps.after.append(self._end_step)

    def note_batch(self) -> None:
        self._has_fresh_batch = [True, True]

    def _wrap(self, call: Any, ddp: Any, /, *_: Any, **__: Any) -> None:
        call()
        named = dict(ddp.module.named_parameters())
        self._ignored.update(
            id(named.pop(name)) for name in ddp.parameters_to_ignore if name in named
        )
        model = _replicated("ddp", ddp.process_group, 0, named)
        model.model = self._wrapped[tuple(model.members)]
        self._wrapped[tuple(model.members)] += 1
        self._models[id(ddp)] = model
        weakref.finalize(ddp, self._retire, id(ddp))
        events.tell("model", gpus=_gpus_of(list(named.values())), where=where.here())

    def _retire(self, key: int) -> None:
        model = self._models.pop(key)
        self._models[-1 - model.model] = model
        for old in [each for each in self._models if each < 0][:-_MAX_KEPT_MODELS]:
            del self._models[old]

    def _forward(self, call: Any, ddp: Any, /, *_: Any, **__: Any) -> None:
        if (
            (model := self._models.get(id(ddp)))
            and ddp.require_backward_grad_sync
            and torch.is_grad_enabled()
        ):
            model.is_synced = True

    def _call(self, call: Any, module: Any, /, *args: Any, **kwargs: Any) -> None:
        if (
            self._sharded is None
            and self._may_be_sharded(type(module))
            and (group := _data_group(module))
        ):
            self._sharded = _replicated("sharded", group, 0, {})
        if getattr(self._thread, "is_inside", False):
            return
        if next(module.parameters(), None) is not None:
            self._feed((args, kwargs), torch.is_grad_enabled())
        self._thread.is_inside = True
        try:
            call()
        finally:
            self._thread.is_inside = False

    def _may_be_sharded(self, cls: type) -> bool:
        if cls not in self._classes:
            self._classes[cls] = any(
                base.__module__.startswith("torch.distributed") for base in cls.__mro__
            )
        return self._classes[cls]

    def _feed(self, inputs: Any, learns: bool) -> None:
        if self._has_fresh_batch[learns]:
            self._has_fresh_batch[learns] = False
            events.tell("forward", learns=learns)
        if learns and (digest := digests.of_batch(inputs)) is not None:
            self._fed = [hash((*self._fed, digest))]

    def _sort_out(self, optimizer: Any, number: int, parameters: list[Any]) -> Iterator[Replicated]:
        left = set(map(id, parameters)) - self._ignored
        models = list(self._models.values())
        for model in models:
            if own := {name: each for name, each in model.parameters.items() if id(each) in left}:
                yield Replicated("ddp", model.group, model.members, model.model, own)
        left -= {id(each) for model in models for each in model.parameters.values()}
        if len(left) == len(parameters):  # It may step master copies of a model's weights.
            yield from (
                model for key, model in list(self._models.items()) if key > 0 and model.is_synced
            )
        names = _names_of(parameters) if left else {}
        groups: dict[tuple[str, Any], dict[str, Any]] = collections.defaultdict(dict)
        for index, each in enumerate(parameters):
            shared = [("other", dist.group.WORLD)]
            if hasattr(each, "placements"):
                dims = (
                    dim for dim, placement in enumerate(each.placements) if placement.is_replicate()
                )
                shared = [("dtensor", each.device_mesh.get_group(dim)) for dim in dims]
            for key in shared if id(each) in left else ():
                name = names.get(id(each), f"parameter {index}")
                groups[key][f"{name} (parameter {index})" if name in groups[key] else name] = each
        for (sort, group), named in groups.items():
            yield _replicated(sort, group, number, named)

    def _sets(self, optimizer: Any) -> tuple[int, list[Replicated], bool]:
        """The optimizer's number, its sets, and whether those are new."""
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        number, known, sets = self._optimizers.get(optimizer, (self._numbers, [], []))
        self._numbers = max(self._numbers, number + 1)
        now = [id(dist.group.WORLD), self._wrapped.total(), *map(id, parameters)]
        if known != now:
            sets = (
                list(self._sort_out(optimizer, number, parameters)) if dist.is_initialized() else []
            )
            self._optimizers[optimizer] = number, now, sets
        return number, sets, known != now

    def _begin_step(self, optimizer: Any, _step: int) -> None:
        _number, sets, is_new = self._sets(optimizer)
        self._before = [each.digests() if self._is_tracing or is_new else [] for each in sets]

    def _end_step(self, optimizer: Any, step: int) -> None:
        number, sets, _is_new = self._sets(optimizer)
        synced = {(tuple(each.members), each.model): each for each in list(self._models.values())}
        told = []
        for each, before in zip([*sets, self._sharded], [*self._before, []], strict=False):
            if each is None:
                continue
            told.append({**each.describe(), "calls": collectives_on(each.group), "before": before})
            if self._is_tracing:
                told[-1]["gradients"] = each.digests(of_gradients=True)
            if each.sort == "ddp" and (model := synced.get((tuple(each.members), each.model))):
                told[-1]["is_synced"], model.is_synced = model.is_synced, False
        facts = {"number": step, "optimizer": number, "where": where.here(), "sets": told}
        batch, self._fed = next(iter(self._fed), None), []
        gpus = _gpus_of(optimizer.param_groups[0]["params"])
        events.tell("step", **facts, settings=_settings(optimizer), batch=batch, gpus=gpus)

    def end(self) -> None:
        with patches.guard(table.STEPS, "models"):
            events.tell(
                "models at end", sets=[model.describe() for model in list(self._models.values())]
            )
