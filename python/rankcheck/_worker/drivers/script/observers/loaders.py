"""Watches each pass over a DataLoader: its batches, and the order of its first samples."""

from __future__ import annotations

import collections
import itertools
import operator
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torch.utils import data

from ....base import table, where
from ....base.channel import Message
from .. import events
from . import digests

_MAX_ORDER = 1024
_RANDOM = (data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)
# What is said of a pass where nothing more is known, as of a stream.
_UNKNOWN: Message = {
    "size": None,
    "length": None,
    "epoch": None,
    "choices": 0,
    "share": [],
    "seed": "",
}
_UNKNOWN |= {"shuffles": False, "may_shuffle": False, "is_weighted": False}


@dataclass
class _Pass:
    number: int
    facts: Message
    subsets: list[Any]  # the indices of each Subset, from the outermost
    site: str
    sampler: type  # of the one that makes the order
    order: list[int] = field(default_factory=list)
    drawn: int = 0
    told: int | None = None  # how much of the order; None before its first batch
    ahead: collections.deque[Any] = field(default_factory=collections.deque)  # drawn, not fetched


@dataclass
class Fetched:
    number: int  # of its pass
    site: str  # which names its loader alike in every run, and on one process
    facts: Message  # of that
    indices: list[int]
    length: int  # as it was asked for


def _samplers(loader: Any) -> Iterator[Any]:
    """From the outermost to the one that makes the order."""
    found = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    for _ in range(8):
        yield found
        inner = (getattr(found, name, None) for name in ("batch_sampler", "sampler"))
        if (found := next((each for each in inner if each is not None), None)) is None:
            return


def subsets_of(dataset: Any) -> list[Any]:
    return [dataset.indices, *subsets_of(dataset.dataset)] if type(dataset) is data.Subset else []


def _sample(index: Any, subsets: list[Any]) -> int:
    """Its index in the whole data set."""
    for indices in subsets:
        index = indices[index] if index < len(indices) else index
    return int(index)


def samples_in(drawn: Any, subsets: list[Any], most: int) -> list[int]:
    return [
        _sample(int(each), subsets)
        for each in (drawn[:most] if isinstance(drawn, (list, tuple)) else [drawn])
        if hasattr(each, "__index__") and not getattr(each, "ndim", 0)
    ]


def _share(sampler: Any) -> Message:
    """Which part of the data a DistributedSampler takes, and what torch's own shuffles it by."""
    share = [getattr(sampler, name, None) for name in ("rank", "num_replicas")]
    if not isinstance(sampler, data.DistributedSampler) or {*map(type, share)} != {int}:
        return {}
    if type(sampler).__iter__ is data.DistributedSampler.__iter__ and sampler.shuffle:
        return {"share": share, "seed": str(int(sampler.seed + sampler.epoch))}
    return {"share": share}


def _facts(loader: Any) -> Message:
    if isinstance(loader.dataset, data.IterableDataset):
        return {}
    samplers = list(_samplers(loader))
    size = operator.length_hint(loader.dataset)
    # A sampler of the user's own may draw as it is measured.
    is_torchs = all(type(each).__module__.startswith("torch.") for each in samplers)
    epoch = getattr(samplers[-1], "epoch", None)
    settings = getattr(samplers[-1], "__dict__", {}).items()
    return {
        **_share(samplers[-1]),
        "may_shuffle": not any(
            "shuffl" in name and not value for name, value in settings if isinstance(value, int)
        ),
        "shuffles": any(
            isinstance(each, _RANDOM) or getattr(each, "shuffle", None) is True for each in samplers
        ),
        "is_weighted": isinstance(samplers[-1], data.WeightedRandomSampler),
        "epoch": epoch if type(epoch) is int else None,
        "size": size,
        "choices": len(samplers[-1]) if isinstance(samplers[-1], _RANDOM) else size,
        "length": operator.length_hint(loader) if is_torchs else None,
    }


class Loaders:
    def __init__(self, on_pass: Callable[[], None], on_batch: Callable[[Any], None]) -> None:
        self.after: list[Callable[[], None]] = []  # each batch, for interventions
        self.on_first_batch: list[Callable[[type, Any, Fetched, Any], None]] = []  # of a pass
        self._sizes: dict[str, list[int | None]] = {}  # of the data sets at each line of the user's
        self._on_pass, self._on_batch = on_pass, on_batch
        self._last: tuple[_Pass, Any] | None = None
        self._numbers = itertools.count()
        self._passes: weakref.WeakKeyDictionary[Any, _Pass] = weakref.WeakKeyDictionary()
        self._datasets: dict[str, tuple[Any, int]] = {}  # the last at each line, with its number
        for name, observer in (
            ("__init__", self._start),
            ("_reset", self._start),  # for persistent workers
            ("_next_index", self._draw),
            ("__next__", self._fetch),
        ):
            events.observe(f"{table.LOADER_ITERATOR}.{name}", observer)

    def last(self) -> Fetched | None:
        """The batch that was fetched last, from any loader."""
        return None if self._last is None else self._fetched(*self._last)

    def _fetched(self, own: _Pass, drawn: Any) -> Fetched:
        indices = samples_in(drawn, own.subsets, _MAX_ORDER)
        length = len(drawn) if isinstance(drawn, (list, tuple)) else 1
        return Fetched(own.number, own.site, own.facts, indices, length)

    def site_of(self, iterator: Any) -> str | None:
        return own.site if (own := self._passes.get(iterator)) else None

    def _site(self, facts: Message) -> str:
        line = facts["where"].partition(" (in ")[0]
        sizes = self._sizes.setdefault(line, [])
        sizes += [] if facts["size"] in sizes else [facts["size"]]
        return f"{line} {sizes.index(facts['size'])}"

    def _start(self, call: Any, iterator: Any, loader: Any, *_: Any, **__: Any) -> None:
        call()
        facts = {**_UNKNOWN, **_facts(loader), "where": where.here()}
        key = f"{facts['where']} {facts['size']}"
        if self._datasets.get(key, (None,))[0] is not loader.dataset:
            self._datasets[key] = loader.dataset, next(self._numbers)
        self._passes[iterator] = _Pass(
            next(self._numbers),
            {**facts, "dataset": self._datasets[key][1]},
            subsets_of(loader.dataset),
            self._site(facts),
            type([*_samplers(loader)][-1]),
        )

    def _draw(self, call: Any, iterator: Any) -> None:
        drawn = call()
        if own := self._passes.get(iterator):
            own.drawn += len(drawn) if isinstance(drawn, (list, tuple)) else 1
            own.ahead.append(drawn)
        if own and (room := _MAX_ORDER - len(own.order)):
            own.order += samples_in(drawn, own.subsets, room)

    def _fetch(self, call: Any, iterator: Any) -> None:
        own = self._passes.get(iterator)
        if own is None:
            return
        named = {"number": own.number}
        if is_first := own.told is None:
            events.tell("pass", **named, site=own.site, **own.facts)
            self._on_pass()
            own.told = 0
        try:
            batch = call()
        except StopIteration:
            events.tell("exhausted", **named)
            raise
        with digests.unseen():
            digest = digests.of_batch(batch) if is_first else None
        events.tell("batch", **named, order=own.order[own.told :], digest=digest, drawn=own.drawn)
        own.told = len(own.order)
        self._last = own, own.ahead.popleft() if own.ahead else None
        for watcher in self.on_first_batch if is_first else ():
            watcher(own.sampler, iterator._dataset, self._fetched(*self._last), batch)
        self._on_batch(batch)
        for listener in self.after:
            listener()
