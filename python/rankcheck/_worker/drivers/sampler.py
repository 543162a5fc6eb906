"""Makes a sampler, and runs it through epochs and resumes."""

from __future__ import annotations

import copy
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import torch

from .. import passes
from ..binding import ALIASES, Binding
from ..channel import Message
from ..groups import Place
from ..loading import load

SHARED_OFFERS = {
    **ALIASES,
    "dataset": ("dataset", "data_source"),
    "size": ("size", "dataset_size"),
    "seed": ("seed",),
    "epoch": ("epoch",),
    "batch_size": ("batch_size",),
}

Make = Callable[[int, int], Any]


def _is_case_field(name: str, value: Any) -> bool:
    if name in ("shuffle", "drop_last"):
        return type(value) is bool
    if name == "strategy":
        return value in ("oversample", "undersample")
    return name in ("seed", "epoch", "batch_size") and type(value) is int


def _draw_from_global_generators() -> Message:
    draws = {"random": random.getrandbits(60), "torch": torch.randint(1 << 60, ()).item()}
    if numpy_random := sys.modules.get("numpy.random"):
        draws["NumPy"] = numpy_random.random()
    return draws


def _resume(make: Make, task: Message, first: Message) -> Message:
    """Stops and resumes, and then again one item later. Every rank makes the same calls."""
    seed, epochs = task["instances"][0]["seed"], task["instances"][0]["epochs"]

    def resumed(state: Any) -> Any:
        sampler = make(seed, epochs[0])
        sampler.load_state_dict(copy.deepcopy(state))
        return sampler

    items = passes.count(first)
    sampler = make(seed, epochs[0])
    found: list[Message] = []
    done = 0
    for more in (min(task["stop_after"], max(0, items - 1)), 1):
        running = iter(sampler)  # held, as a loader holds it, while the state is saved
        for _ in islice(running, more):
            pass
        state = copy.deepcopy(sampler.state_dict())
        done += more
        finished = resumed(state)
        rest = {"after": done, **passes.read(finished, task["limit"])}
        if not found or done < items:
            found.append(rest)
        sampler = resumed(state)
    if not hasattr(finished, "set_epoch"):
        return {"resumed": found}
    finished.set_epoch(epochs[1])
    later = passes.count(passes.read(finished, task["limit"]))
    return {"resumed": found, "items_after_resumed": later}


class Driver:
    offers: Mapping[str, Sequence[str]] = {
        **SHARED_OFFERS,
        "shuffle": ("shuffle",),
        "drop_last": ("drop_last",),
    }
    wrapper = "dataset, num_replicas, rank, seed=0"

    def __init__(self, name: str, arguments: Message) -> None:
        subject = load(name)
        self._binding = Binding(subject, 0, self.offers, arguments, self.wrapper)
        takes = set(self._binding.takes)
        given = {k: v for k, v in arguments.items() if k in self.offers and _is_case_field(k, v)}
        self._require(takes | set(given))
        # What a function returns is known only once it has run.
        if not isinstance(subject, type) or hasattr(subject, "set_epoch"):
            takes.add("epoch")
            given.pop("epoch", None)
        self.description: Message = {"takes": sorted(takes), "given": given}

    def _require(self, bound: set[str]) -> None:
        if not bound & {"dataset", "size"}:
            raise self._binding.misfit("it has no parameter named dataset, data_source or size")

    def _data(self, task: Message, place: Place) -> Callable[[], Message]:
        """Makes the data anew for each instance, which is free to change it."""
        return lambda: {"dataset": range(task["size"]), "size": task["size"]}

    def _maker(self, task: Message, place: Place) -> Make:
        data = self._data(task, place)
        offered = {**task["options"], "world": task["world"], "rank": task["rank"]}
        if "group" in self._binding.requires and place.backend != "none":
            offered["group"] = place.group(None)

        def make(seed: int, epoch: int) -> Any:
            sampler = self._binding((), {**offered, **data(), "seed": seed, "epoch": epoch})
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
            return sampler

        return make

    def _epochs(self, make: Make, task: Message) -> Iterator[tuple[Any, int, int | None]]:
        """A sampler that is ready for each pass, its seed, and its epoch if it has epochs."""
        for instance in task["instances"]:
            seed, (first, *later) = instance["seed"], instance["epochs"]
            sampler = make(seed, first)
            if not hasattr(sampler, "set_epoch") and "epoch" not in self._binding.takes:
                yield sampler, seed, None
                continue
            yield sampler, seed, first
            for epoch in later:
                if hasattr(sampler, "set_epoch"):
                    sampler.set_epoch(epoch)
                else:
                    sampler = make(seed, epoch)
                yield sampler, seed, epoch

    def _run(self, task: Message, place: Place) -> Message:
        make = self._maker(task, place)
        found: list[Message] = []
        result: Message = {"passes": found}
        for sampler, seed, epoch in self._epochs(make, task):
            one = passes.read(sampler, task["limit"], passes.length_of(sampler))
            found.append({"seed": seed, "epoch": epoch or 0, **one})
            if len(found) == 1:
                result.update(
                    set_epoch=epoch is not None, generators=_draw_from_global_generators()
                )
            if one["cut"]:
                return result
        if "stop_after" in task and all(hasattr(sampler, f"{v}state_dict") for v in ("", "load_")):
            result.update(_resume(make, task, found[0]))
        return result

    def run(self, task: Message, place: Place) -> Message:
        try:
            return self._run(task, place)
        except Exception as error:
            if not task.get("may_refuse"):
                raise
            return {"refused": type(error).__name__}
