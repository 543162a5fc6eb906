"""Binds a sampler, and hands it to a training loop."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from ...base.channel import Message
from ...base.loading import load
from ...rank.place import Place
from ..binding import ALIASES, Binding, parameters_of
from .inner import Inner, InnerBatches
from .loop import Loop, Make

SHARED_OFFERS = {
    **ALIASES,
    "dataset": ("dataset", "data_source"),
    "size": ("size", "dataset_size"),
    "seed": ("seed",),
    "epoch": ("epoch",),
    "batch_size": ("batch_size",),
}

_INNER = ("sampler", "batch_sampler")


def _is_case_field(name: str, value: Any) -> bool:
    if name in ("shuffle", "drop_last"):
        return type(value) is bool
    if name == "strategy":
        return value in ("oversample", "undersample")
    return name in ("seed", "epoch", "batch_size", "num_workers") and type(value) is int


def _draw_from_global_generators() -> Message:
    draws = {"random": random.getrandbits(60), "torch": torch.randint(1 << 60, ()).item()}
    if numpy_random := sys.modules.get("numpy.random"):
        draws["NumPy"] = numpy_random.random()
    return draws


def _inner_parameter(subject: Any, arguments: Message) -> str | None:
    """One with a default is left alone if the subject can do with a dataset, as a loader can."""
    parameters = {each.name: each for each in parameters_of(subject) if each.name not in arguments}
    has_data = any(
        name in parameters for name in (*SHARED_OFFERS["dataset"], *SHARED_OFFERS["size"])
    )
    for name in _INNER:
        if name in parameters and not (
            has_data and parameters[name].default is not parameters[name].empty
        ):
            return name
    return None


class Driver:
    offers: Mapping[str, Sequence[str]] = {
        **SHARED_OFFERS,
        "shuffle": ("shuffle",),
        "drop_last": ("drop_last",),
    }
    may_wrap = True
    wrapper = "dataset, num_replicas, rank, seed=0"

    def __init__(self, name: str, arguments: Message) -> None:
        subject = self.subject = load(name)
        self._inner = _inner_parameter(subject, arguments) if self.may_wrap else None
        offers = {**self.offers, "inner": (self._inner,)} if self._inner else self.offers
        self._binding = Binding(subject, 0, offers, arguments, self.wrapper)
        takes = set(self._binding.takes)
        if self._inner == "batch_sampler" and "batch_size" not in arguments:
            takes.add("batch_size")
        given = {
            offer: arguments[alias]
            for offer, aliases in self.offers.items()
            for alias in aliases
            if alias in arguments and _is_case_field(offer, arguments[alias])
        }
        self._require(takes | set(given))
        # What a function returns is known only once it has run.
        if not isinstance(subject, type) or hasattr(subject, "set_epoch") or self._inner:
            takes.add("epoch")
            given.pop("epoch", None)
        self.description: Message = {
            "takes": sorted(takes),
            "given": given,
            "defaults": self._binding.defaults,
        }

    def _require(self, bound: set[str]) -> None:
        if not bound & {"dataset", "size", "inner"}:
            raise self._binding.misfit(
                "it has no parameter named dataset, data_source, size or sampler"
            )

    def _data(self, task: Message, place: Place) -> Callable[[], Message]:
        """Makes the data anew for each instance, which is free to change it."""
        return lambda: {"dataset": range(task["size"]), "size": task["size"]}

    def _maker(self, task: Message, place: Place) -> Make:
        data = self._data(task, place)
        offered = {**task["options"], "world": task["world"], "rank": task["rank"]}
        if "group" in self._binding.requires and place.backend != "none":
            offered["group"] = place.group(None)

        def make(seed: int, epoch: int) -> Any:
            given = {**offered, **data(), "seed": seed, "epoch": epoch}
            if not self._inner:
                return self._binding((), given)
            # A wrapper that has no set_epoch leaves that to its caller, and so is made anew.
            is_told = isinstance(self.subject, type) and hasattr(self.subject, "set_epoch")
            inner = given["inner"] = Inner(
                task["size"], offered["shuffle"], 0 if is_told else epoch
            )
            if self._inner == "batch_sampler":
                given["inner"] = InnerBatches(inner, offered["batch_size"], drop_last=False)
            return self._binding((), given)

        return make

    def _loop(self, task: Message, place: Place) -> Loop:
        make = self._maker(task, place)

        def make_sampler(seed: int, epoch: int) -> Any:
            made = make(seed, epoch)
            # isinstance would ask each of torch's many streams, in every new rank.
            bases = {*type(made).__mro__}
            if bases & {DataLoader, IterableDataset} or hasattr(made, "num_workers"):
                words = "DataLoader workers (the kind `loader` is for a stream or a loader)"
                result.setdefault("skipped", {})["workers"] = words
            return made

        is_made_for_epoch = "epoch" in self._binding.takes or self._inner is not None
        loop = Loop(make_sampler, is_made_for_epoch, task, place)
        result = loop.result
        return loop

    def _drive(self, loop: Loop, task: Message) -> None:
        if loop.epochs(lambda: {"generators": _draw_from_global_generators()}):
            if "stop_after" in task:
                loop.resume()
            for step in task.get("steps", ()):
                loop.step(step)

    def run(self, task: Message, place: Place) -> Message:
        loop = self._loop(task, place)
        try:
            self._drive(loop, task)
        except Exception as error:
            is_at_once = isinstance(error, ValueError) and not loop.has_begun
            if task.get("may_refuse") == "always" or ("may_refuse" in task and is_at_once):
                return {"refused": type(error).__name__}
            raise
        return loop.result
