"""Iteration and resuming, as both samplers do them."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic, TypeVar

from rankcheck._loader import native

Item = TypeVar("Item")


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
    handed_out: int
    chunk: Iterator[Any]

    def yielded(self) -> int:
        return self.handed_out - operator.length_hint(self.chunk)

    def __getstate__(self) -> dict[str, Any]:
        return {"origin": self.origin, "handed_out": self.yielded(), "chunk": iter(())}


class Resumable(ABC, Generic[Item]):
    """Keeps plain data only, so that a sampler pickles and its attributes can be assigned to."""

    epoch = 0
    _loaded: dict[str, int] | None = None
    _progress: _Progress | None = None

    @abstractmethod
    def _compiled(self) -> native.Sampler:
        """A new compiled sampler with this one's settings. It refuses impossible ones."""

    def _at(self, state: dict[str, int] | None) -> native.Sampler:
        sampler = self._compiled()
        if state is not None:
            sampler.load_state(state)
        sampler.set_epoch(integer("epoch", self.epoch))
        return sampler

    def __len__(self) -> int:
        """What the next pass yields: this rank's whole epoch, unless a state was loaded."""
        return self._at(self._loaded).pass_size()

    def __iter__(self) -> Iterator[Item]:
        return chain.from_iterable(self._chunks(self._at(self._loaded), self._loaded))

    def _chunks(
        self, sampler: native.Sampler, loaded: dict[str, int] | None
    ) -> Iterator[Iterator[Item]]:
        # A DataLoader makes iterators that it never reads, so only reading uses a state up.
        if self._loaded is loaded:
            self._loaded = None
        self._progress = progress = _Progress(sampler.state(0), 0, iter(()))
        reader = sampler.reader()
        while length := operator.length_hint(chunk := reader.take()):
            progress.handed_out, progress.chunk = progress.handed_out + length, chunk
            yield chunk

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of later passes. A loaded state is kept if it is of this epoch."""
        self.epoch = integer("epoch", epoch)
        self._progress = None
        if self._loaded is not None and self._loaded["epoch"] != self.epoch:
            self._loaded = None

    def state_dict(self, consumed: int | None = None) -> dict[str, int]:
        """The point after the items that the latest pass has yielded.

        A DataLoader with workers reads ahead. There, say how many items of this pass (indices, or
        batches for a batch sampler) this rank has `consumed`.
        """
        progress = self._progress
        if progress is None or self._loaded is not None or progress.origin["epoch"] != self.epoch:
            origin, yielded = self._loaded, 0
        else:
            origin, yielded = progress.origin, progress.yielded()
        return self._at(origin).state(
            yielded if consumed is None else integer("consumed", consumed)
        )

    def load_state_dict(self, state_dict: Mapping[str, int]) -> None:
        """Sets the epoch, and makes the next pass yield only what was left of it.

        Raises ValueError, changing nothing, if the state is damaged or another sampler's.
        """
        try:
            state = {str(key): integer(repr(key), value) for key, value in state_dict.items()}
        except (TypeError, AttributeError) as error:
            raise ValueError(f"this is not a sampler's state: {error}") from None
        self._compiled().load_state(state)
        self.epoch, self._loaded, self._progress = state["epoch"], state, None
