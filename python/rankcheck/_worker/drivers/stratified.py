"""Runs a stratified batch sampler as any other sampler, and gives it its labels."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import torch

from ..base.channel import Message
from ..rank.place import Place
from . import sampler

_FORMATS: dict[int, Literal["B", "H", "I"]] = {1: "B", 2: "H", 4: "I"}
_CONTAINERS: dict[str, Callable[[list[Any]], Any]] = {"list": list, "tensor": torch.tensor}
with contextlib.suppress(ImportError):
    import numpy

    _CONTAINERS["array"] = numpy.array


class Driver(sampler.Driver):
    offers: Mapping[str, Sequence[str]] = {
        **sampler.SHARED_OFFERS,
        "labels": ("labels", "targets"),
        "strategy": ("strategy",),
    }
    may_wrap = False
    wrapper = "labels, batch_size, num_replicas, rank, seed=0"

    def __init__(self, name: str, arguments: Message) -> None:
        super().__init__(name, arguments)
        self.description["takes"] += _CONTAINERS

    def _require(self, bound: set[str]) -> None:
        for name in ("labels", "batch_size"):
            if name not in bound:
                raise self._binding.misfit(f"it has no parameter named {name}")

    def _data(self, task: Message, place: Place) -> Callable[[], Message]:
        packed = task["labels"]
        groups = memoryview(packed["bytes"]).cast(_FORMATS[packed["width"]])
        labels = list(map(packed["names"].__getitem__, groups))
        plain = super()._data(task, place)
        return lambda: {**plain(), "labels": _CONTAINERS[packed["container"]](labels)}
