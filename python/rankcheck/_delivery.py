"""How much of a sampler's pass has come through a DataLoader to the loop.

A loader tells its sampler nothing. So a pass looks for the loader's iterator among its callers, and
from then on sees each batch that this iterator hands out.
"""

import inspect
import operator
import sys
import threading
import weakref
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, get_worker_info
from torch.utils.data.dataloader import _BaseDataLoaderIter

_STARTING = ("__init__", "_reset")
_DRAWING = (*_STARTING, "_next_index")
_SAVING = (*_STARTING, "_try_put_index", "state_dict")

_REFUSAL = (
    "state_dict() cannot tell which samples your loop has got, because {}. Call "
    "state_dict(consumed) with the number of this pass's indices, or batches for a batch sampler, "
    "that this rank has trained on{}."
)
_UNORDERED = _REFUSAL.format(
    "the DataLoader has in_order=False", "; `consumed` too is right only with in_order=True"
)
_WRAPPED = _REFUSAL.format("the sampler is read ahead through a wrapper", "")
_RELAYED = _REFUSAL.format("{} takes the DataLoader's batches, and may hold some back", "")


class UnknownProgress(RuntimeError):
    """Any state might skip samples that the loop never got."""


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _running(kind: type, *methods: str) -> Iterator[tuple[Any, FrameType]]:
    """The objects of this class that are in one of these methods, from the innermost call."""
    for frame in _stack():
        if frame.f_code.co_name in methods and isinstance(own := frame.f_locals.get("self"), kind):
            yield own, frame


def _caller_of(function: Any) -> CodeType | None:
    code = getattr(function, "__code__", None)
    return next((f.f_back.f_code for f in _stack() if f.f_code is code and f.f_back), None)


def _is_generator(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_GENERATOR)


def _subclass_line() -> tuple[str, int] | None:
    """Where a subclass of DataLoader is, in a generator of its own that passes batches on."""
    for _, frame in _running(DataLoader, "__iter__"):
        if _is_generator(frame.f_code):
            return frame.f_code.co_filename, frame.f_lineno
    return None


def _items_per_batch(iterator: Any, sampler: object) -> int | None:
    """None if the batches come from code that is free to hold back, reorder or drop items."""
    source = iterator._index_sampler
    if source is sampler:
        return 1
    if not isinstance(source, BatchSampler) or getattr(source, "sampler", source) is not sampler:
        return None
    is_loaders_own = any(
        loader.batch_sampler is source and loader.batch_size is not None
        for loader, _ in _running(DataLoader, "__iter__", "state_dict")
    )
    return source.batch_size if is_loaders_own or type(source) is BatchSampler else None


class Delivery:
    """Stands in for `_next_data` on one loader's iterator, which it does not keep alive."""

    def __init__(self, iterator: Any) -> None:
        self._iterator = weakref.ref(iterator)
        self._source = iterator._index_sampler
        self._has_workers = iterator._num_workers > 0
        self._in_order = getattr(iterator, "_in_order", True)
        self._width: int | None = None
        self._rewind()
        iterator._next_data = self

    @classmethod
    def follow(cls, sampler: object) -> "Delivery | None":
        """Of the loader that is drawing from `sampler` now, if one is."""
        # A forked worker has the stack of the process that made it.
        if get_worker_info() is not None:
            return None
        iterator, _ = next(_running(_BaseDataLoaderIter, *_DRAWING), (None, None))
        if iterator is None or not hasattr(iterator, "_index_sampler"):
            return None
        is_starting = any(own is iterator for own, _ in _running(type(iterator), *_STARTING))
        delivery = iterator._next_data
        if not isinstance(delivery, cls):
            delivery = cls(iterator)
            if not is_starting:  # The first batch is under way.
                delivery.fetches = delivery._batches = 1
                delivery._first_line = _subclass_line()
        elif is_starting:  # Persistent workers keep their iterator.
            delivery._rewind()
        delivery._width = _items_per_batch(iterator, sampler)
        return delivery

    def _rewind(self) -> None:
        self.fetches = self._batches = 0
        # The workers have no batch left, and then the loader has said so.
        self._drained = self._ended = False
        # What asked for the latest batch, and what was running when the pass began.
        self._reader: CodeType | None = None
        self._starters = {frame.f_code for frame in _stack()}
        self._thread = threading.get_ident()
        self._first_line: tuple[str, int] | None = None
        self._looks_ahead = False

    def __call__(self) -> Any:
        iterator: Any = self._iterator()
        self.fetches += 1
        if self.fetches == 1:
            self._first_line = _subclass_line()
        elif self.fetches == 2:
            # To stay a batch ahead, a generator takes the first one before its loop.
            self._looks_ahead = _subclass_line() != self._first_line
        if self._has_workers:
            self._reader = _caller_of(type(iterator).__next__)
        try:
            batch = type(iterator)._next_data(iterator)
        except StopIteration:
            self._ended = True
            raise
        # With workers, a fetch that timed out or was interrupted has used up no batch.
        self._batches = getattr(iterator, "_rcvd_idx", self.fetches)
        self._drained = not getattr(iterator, "_task_info", True)
        return batch

    def is_under_way(self) -> bool:
        return self._iterator() is not None and not (self._ended or self._drained)

    def received(self, yielded: int, share: float | None) -> int:
        """How many of the items that the pass has `yielded` the loop has got.

        `share` is the part of a whole epoch that the pass was, if it was all drawn at once.
        """
        if self._ended or self._is_saving_itself():
            return yielded
        iterator: Any = self._iterator()
        if self.fetches == 0 or getattr(iterator, "_num_yielded", None) == 0:
            return 0
        if self._looks_ahead:
            raise UnknownProgress(_RELAYED.format("a subclass's __iter__"))
        if self._has_workers:
            self._refuse_unless_counted()
            if self._drained:
                return yielded
        if self._width is not None:
            return min(yielded, self._batches * self._width)
        if share and self._batches < int(share * operator.length_hint(self._source)):
            raise UnknownProgress(_WRAPPED)
        return yielded

    def _is_saving_itself(self) -> bool:
        """Such a loader asks for a state as it draws, and keeps it until that batch goes out."""
        iterator = self._iterator()
        return hasattr(iterator, "state_dict") and any(
            own is iterator for own, _ in _running(_BaseDataLoaderIter, *_SAVING)
        )

    def _refuse_unless_counted(self) -> None:
        if not self._drained and not self._in_order:
            raise UnknownProgress(_UNORDERED)
        if not self._drained and self._width is None:
            raise UnknownProgress(_WRAPPED)
        reader = self._reader
        # The loop is the function that is saving, or one that has run since the pass began.
        if any(frame.f_code is reader for frame in _stack()):
            return
        is_plain = reader and not _is_generator(reader) and self._thread == threading.get_ident()
        if not (is_plain and (self._drained or reader in self._starters)):
            name = f"{reader.co_name} in {reader.co_filename}" if reader else "other code"
            raise UnknownProgress(_RELAYED.format(name))
