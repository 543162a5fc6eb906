"""Sorts weights by the ranks that share them, as far as DDP or a DTensor says so."""

from __future__ import annotations

import collections
import weakref
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from ....base import node, table, where
from .. import events


@dataclass
class Shared:
    sort: str  # "ddp", "dtensor", or "other" for all that nothing is said of
    group: Any
    members: list[int]
    model: int = 0  # its number among DDP's models with these members
    will_reduce: bool = False  # whether a forward has had DDP get ready to reduce the gradients


def gpus_of(parameters: list[torch.Tensor]) -> list[int]:
    if not (node.is_pretending and parameters):
        return []
    device = node.device_of(parameters[0])
    return [] if device is None or device == node.CPU else [int(node.physical(device))]


def _shared(sort: str, group: Any) -> Shared:
    return Shared(sort, group, [*map(int, dist.get_process_group_ranks(group))])


class Replicas:
    def __init__(self) -> None:
        self._models: weakref.WeakKeyDictionary[Any, Shared] = weakref.WeakKeyDictionary()
        self._wrapped: collections.Counter[tuple[int, ...]] = collections.Counter()
        self._owners: dict[int, list[Shared]] = {}  # by the id of a living parameter
        self._groups: dict[tuple[str, Any], Shared] = {}
        events.observe(f"{table.DDP}.__init__", self._wrap, table.STEPS)
        events.observe(f"{table.DDP}.forward", self._forward)

    def world(self) -> Shared | None:
        return self._of_group("other", dist.group.WORLD) if dist.is_initialized() else None

    def take_reducing(self) -> set[int]:
        """The ids of those that DDP will reduce in the backward pass that begins."""
        found = {id(model) for model in self._models.values() if model.will_reduce}
        for model in self._models.values():
            model.will_reduce = False
        return found

    def sharing(self, weight: Any) -> list[Shared] | None:
        """None if nothing is said of it. Empty for a shard, and for what DDP is to ignore."""
        if (owners := self._owners.get(id(weight))) is not None:
            return owners
        if not (hasattr(weight, "placements") and dist.is_initialized()):
            return None
        dims = (dim for dim, placement in enumerate(weight.placements) if placement.is_replicate())
        return self._own(
            weight, [self._of_group("dtensor", weight.device_mesh.get_group(dim)) for dim in dims]
        )

    def _own(self, weight: torch.Tensor, owners: list[Shared]) -> list[Shared]:
        self._owners[id(weight)] = owners
        weakref.finalize(weight, self._owners.pop, id(weight), None)
        return owners

    def _of_group(self, sort: str, group: Any) -> Shared:
        if (sort, group) not in self._groups:
            self._groups[sort, group] = _shared(sort, group)
        return self._groups[sort, group]

    def _wrap(self, call: Any, ddp: Any, /, *_: Any, **__: Any) -> None:
        call()
        model = self._models[ddp] = _shared("ddp", ddp.process_group)
        model.model = self._wrapped[tuple(model.members)]
        self._wrapped[tuple(model.members)] += 1
        named = dict(ddp.module.named_parameters())
        for name, parameter in named.items():
            self._own(parameter, [] if name in ddp.parameters_to_ignore else [model])
        events.tell("model", gpus=gpus_of(list(named.values())), where=where.here())

    def _forward(self, call: Any, ddp: Any, /, *_: Any, **__: Any) -> None:
        if ddp in self._models and ddp.require_backward_grad_sync and torch.is_grad_enabled():
            self._models[ddp].will_reduce = True
