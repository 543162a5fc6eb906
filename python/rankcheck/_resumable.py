"""Iteration and resuming, as both samplers do them."""

import operator
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Generic, TypeVar, cast

from rankcheck._delivery import Delivery, UnknownProgress
from rankcheck._loader import native
from rankcheck._placed import HalfLaunched, Place, Placed

Item = TypeVar("Item")

_TOO_LATE = (
    "this pass has the order of epoch {}, not of epoch {}, because it began before set_epoch was "
    "called. A loader with workers begins a pass in iter(loader): set the epoch before that."
)
_MOVED = (
    "this pass was made for rank {0.rank} of {0.world}, and the sampler has since become rank "
    "{1.rank} of {1.world}. Make the process group before iter(loader), or pass num_replicas and "
    "rank."
)


def integer(name: str, value: Any, end: int = 2**63) -> int:
    """`value` as an int that C++ can hold."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, and is {value!r}") from None
    if not -(2**63) <= number < end:
        raise ValueError(f"{name} is {number}, which does not fit in 64 bits")
    return number


@dataclass
class _Progress:
    """How far a pass has come. Counting by chunks leaves no Python code to run for each item."""

    origin: dict[str, int]
    handed_out: int = 0
    chunk: Iterator[Any] = field(default_factory=lambda: iter(()))
    begun: bool = False
    # The pass has run out or its iterator is gone, as it is for a sampler that was unpickled.
    over: bool = True
    # The epoch was set again after that, so the point to save is its start.
    rewound: bool = False
    # The part of a whole epoch that the pass was, if it was all drawn for a loader's one batch.
    share: float | None = None
    # The loader that reads the pass. A pickle has none, but keeps why its count was unknown.
    delivery: Delivery | None = None
    refusal: str | None = None
    # Whose share the pass is, if a process group could still change that.
    place: Place | None = None

    def yielded(self) -> int:
        return self.handed_out - operator.length_hint(self.chunk)

    def received(self) -> int:
        """The items that have reached the loop."""
        if self.refusal is not None:
            raise UnknownProgress(self.refusal)
        if self.delivery is None:
            return self.yielded()
        return self.delivery.received(self.yielded(), self.share)

    def is_in_loader(self) -> bool:
        return self.delivery is not None and self.delivery.is_under_way()

    def __getstate__(self) -> dict[str, Any]:
        state = {**self.__dict__, "chunk": iter(()), "over": True, "delivery": None}
        try:
            return {**state, "handed_out": self.received()}
        except UnknownProgress as error:
            return {**state, "refusal": str(error)}


class _Pass(chain[Item]):
    """A sampler's iterator. A loader that saves its own place saves and restores this too."""

    sampler: "Resumable[Item]"
    progress: _Progress

    def state_dict(self) -> dict[str, int]:
        progress = self.progress
        return self.sampler._at(self.sampler._origin(progress)).state(progress.yielded())

    def load_state_dict(self, state_dict: Mapping[str, int]) -> None:
        self.sampler._restore(self.progress, state_dict)


class Resumable(Placed, ABC, Generic[Item]):
    """Keeps plain data only, so that a sampler pickles and its attributes can be assigned to.

    Loaders and trainers call `set_epoch`, `load_state_dict` and `iter` in every order, and seldom
    in the one that their user wrote. They make iterators that they never read, make one before
    they set the epoch, and hold a state back until they make the next. So a pass that was made
    with no epoch asked for takes one until it is read, and a request outlasts a stale state.
    """

    epoch = 0
    # The state that the next pass starts from.
    _loaded: dict[str, int] | None = None
    # A loader has taken that state, and it counts the items before it as part of its length.
    _restored = False
    # The epoch that `set_epoch` was given, until a pass is read.
    _asked: int | None = None
    # The pass that was last begun or restored.
    _progress: _Progress | None = None
    # The pass that was last made, if no epoch was asked for then and it has yet to be read.
    _undecided: _Progress | None = None

    @abstractmethod
    def _compiled(self) -> native.Sampler:
        """A new compiled sampler with this one's settings. It refuses impossible ones."""

    def _set_up(self, num_replicas: int | None, rank: int | None) -> None:
        """Ends a constructor, and refuses impossible settings."""
        if num_replicas is not None:
            self.num_replicas = integer("num_replicas", num_replicas)
        if rank is not None:
            self.rank = integer("rank", rank)
        with suppress(HalfLaunched):
            self._compiled()

    def _has_moved(self, progress: _Progress) -> bool:
        return progress.place is not None and progress.place != self._place()

    def _refuse_if_moved(self, progress: _Progress) -> None:
        if self._has_moved(progress):
            raise RuntimeError(_MOVED.format(progress.place, self._place()))

    def _at(self, state: dict[str, int]) -> native.Sampler:
        sampler = self._compiled()
        sampler.load_state(state)
        return sampler

    def _next_pass(self, loaded: dict[str, int] | None) -> native.Sampler:
        sampler = self._compiled() if loaded is None else self._at(loaded)
        sampler.set_epoch(integer("epoch", self.epoch))
        return sampler

    def __len__(self) -> int:
        """What the next pass yields: this rank's whole epoch, unless a state was loaded."""
        return self._next_pass(None if self._restored else self._loaded).pass_size()

    def __iter__(self) -> Iterator[Item]:
        sampler = self._next_pass(self._loaded)
        progress = _Progress(sampler.state(0), over=False)
        progress.place = None if self._is_placed() else self._place()
        self._undecided = progress if self._asked is None else None
        items = cast("_Pass[Item]", _Pass.from_iterable(self._chunks(sampler, progress)))
        items.sampler, items.progress = self, progress
        return items

    def _origin(self, progress: _Progress) -> dict[str, int]:
        """Where a pass starts, or would if it were read now."""
        if progress is self._undecided and self._asked not in (None, progress.origin["epoch"]):
            return self._next_pass(self._loaded).state(0)
        return progress.origin

    def _chunks(self, sampler: native.Sampler, progress: _Progress) -> Iterator[Iterator[Item]]:
        self._refuse_if_moved(progress)
        progress.origin, progress.begun = self._origin(progress), True
        # A restored pass has its place already, and leaves a loaded state to the next.
        if progress is not self._progress and progress.origin == self._loaded:
            self._loaded = None
        unasked, earlier = self._asked is None, self._progress
        # A subclass's own `__iter__` is a wrapper like any other.
        is_direct = type(self).__iter__ is Resumable.__iter__
        delivery = progress.delivery = Delivery.follow(self if is_direct else None)
        fetches = delivery and delivery.fetches
        self._progress, self._asked, self._undecided = progress, None, None
        if progress.origin != sampler.state(0):
            sampler = self._at(progress.origin)
        reader = sampler.reader()
        try:
            while length := operator.length_hint(chunk := reader.take()):
                progress.handed_out, progress.chunk = progress.handed_out + length, chunk
                yield chunk
                self._refuse_if_moved(progress)
                if unasked and self._asked not in (None, epoch := progress.origin["epoch"]):
                    unasked = False
                    warnings.warn(_TOO_LATE.format(epoch, self._asked), stacklevel=2)
            if delivery and delivery.fetches == fetches:
                progress.share = progress.handed_out / max(1, self._next_pass(None).pass_size())
            elif not delivery and progress is self._progress and earlier and earlier.is_in_loader():
                # `list(sampler)` inside the loop over a loader does not end that loop's epoch.
                self._progress = earlier
        finally:
            progress.over = True

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of later passes.

        The epoch that is already set keeps a loaded state, and the count of a pass that is still
        being read.
        """
        self.epoch = self._asked = integer("epoch", epoch)
        if self._loaded is not None and self._loaded["epoch"] != self.epoch:
            self._loaded = None
        if self._progress is not None:
            self._progress.rewound = self._progress.over and not self._progress.is_in_loader()
            if self._progress.origin["epoch"] != self.epoch:
                self._progress = None

    def state_dict(self, consumed: int | None = None) -> dict[str, int]:
        """The point after the items of the latest pass that the loop has got.

        What a DataLoader's workers have read ahead does not count. Where other code may have read
        ahead too, this raises RuntimeError. Then say how many items of this pass (indices, or
        batches for a batch sampler) this rank has `consumed`.
        """
        progress = self._progress
        if (
            progress is None
            or self._loaded is not None
            or progress.origin["epoch"] != self.epoch
            or self._has_moved(progress)
            or (progress.rewound and consumed is None)
        ):
            sampler, progress = self._next_pass(self._loaded), None
        else:
            sampler = self._at(progress.origin)
        if consumed is None:
            consumed = 0 if progress is None else progress.received()
        return sampler.state(integer("consumed", consumed))

    def load_state_dict(self, state_dict: Mapping[str, int]) -> None:
        """Sets the epoch, and makes the next pass yield only what was left of it.

        A state with nothing left gives way to a later epoch that was set and has yet to be read.
        Raises ValueError, changing nothing, if the state is damaged or another sampler's.
        """
        self._load(state_dict)

    def _load(self, state_dict: Mapping[str, int]) -> None:
        try:
            state = {str(key): integer(repr(key), value) for key, value in state_dict.items()}
        except (TypeError, AttributeError) as error:
            raise ValueError(f"this is not a sampler's state: {error}") from None
        sampler = self._at(state)
        self.epoch, self._loaded = state["epoch"], sampler.state(0)
        self._progress, self._undecided, self._restored = None, None, False
        if sampler.pass_size() == 0:
            self._prefer_later_epoch()

    def _prefer_later_epoch(self) -> None:
        if self._asked is not None and self._asked > self.epoch:
            self.epoch, self._loaded = self._asked, None

    def _restore(self, progress: _Progress, state_dict: Mapping[str, int]) -> None:
        """Moves a pass to a state that a loader has held back, perhaps past a `set_epoch`."""
        if progress.begun:
            raise ValueError("an iterator takes a state only before it is read")
        self._load(state_dict)
        self._prefer_later_epoch()
        sampler = self._next_pass(self._loaded)
        progress.origin = sampler.state(0)
        self._progress, self._restored = progress, True
        self._undecided = progress if self._asked is None else None
        # A loader that had finished its epoch drops this pass and makes another. If that epoch is
        # the one asked for, the other must be empty too.
        if sampler.pass_size() > 0 or self._asked != self.epoch:
            self._loaded = None
