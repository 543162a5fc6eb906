"""Tells of each file in which the rank has saved weights, in whatever format.

Such a file holds a sample, which is the first few numbers of a weight as they were in some round.
One that holds none may still be a compressed save, or an optimizer's state.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import threading
import time
from collections.abc import Iterable

import torch

from ....base import tensors
from .. import events
from . import digests
from .steps import Steps
from .writes import Write

_MOST_WEIGHTS = 4
_BLOCK = 1 << 24
_HALVES = (torch.float16, torch.bfloat16)
# A save in the background is closed some rounds after its weights were current.
_ROUNDS_KEPT = 64
_MOST_SEARCHED_BYTES = 1 << 31
_MOST_PENDING = 16
_ABSENT = 0, 0

Starts = tuple[tuple[bytes, torch.dtype, tuple[int, ...]], ...]


@functools.lru_cache(2 * _ROUNDS_KEPT)
def _samples(starts: Starts) -> frozenset[bytes]:
    """Also as they would be in half precision."""
    with digests.unseen():
        firsts = [tensors.make(*each) for each in starts]
        forms = [tensors.read(x.to(dtype)) for x in firsts for dtype in (x.dtype, *_HALVES)]
    return frozenset(each for each in forms if len(set(each)) >= 6)


def found_in(path: str, samples: Iterable[bytes]) -> set[bytes]:
    left, found = set(samples), set()
    # It is not mapped, since that would crash this rank if another cut the file short.
    with contextlib.suppress(OSError), open(path, "rb") as file:
        rest = b""
        while left and (block := file.read(_BLOCK)):
            data = rest + block
            found |= {sample for sample in left if sample in data}
            left -= found
            rest = data[-digests.FIRST * 16 :]
    return found


def is_binary(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return b"\0" in file.read(1 << 13)
    return False


def _status(path: str) -> tuple[int, int]:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return _ABSENT


class Saves:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._rounds: collections.deque[tuple[int, Starts]] = collections.deque(maxlen=_ROUNDS_KEPT)
        self._untrained: Starts = ()
        self._began: float | None = None
        self._thread = 0  # that trains
        # Another thread or process may still be writing these.
        self._pending: list[tuple[Write, tuple[int, int], int]] = []
        steps.round_begun.append(self._begin_round)

    def _starts(self) -> Starts:
        with digests.unseen():
            firsts = map(digests.first_values, self._steps.largest(_MOST_WEIGHTS))
            return tuple((tensors.read(x), x.dtype, x.shape) for x in firsts if x is not None)

    def samples(self) -> frozenset[bytes]:
        return _samples(self._starts())

    def _begin_round(self, number: int) -> None:
        self._rounds.append((number, starts := self._starts()))
        self._thread = threading.get_ident()
        if self._began is None:
            self._began, self._untrained = time.monotonic(), starts
            events.tell("training", False, time=time.time_ns())

    def has_pending(self) -> bool:
        return bool(self._pending)

    def look_again(self) -> None:
        for write, status, since in self._pending[:]:
            now = _status(write.path)
            has_changed = now not in (status, _ABSENT)
            if has_changed or self._steps.rounds > since + _ROUNDS_KEPT:
                with contextlib.suppress(ValueError):  # Another thread may have dropped it.
                    self._pending.remove((write, status, since))
            if has_changed:
                self.consider(write)

    def _put_off(self, write: Write, status: tuple[int, int]) -> None:
        self._pending.append((write, status, self._steps.rounds))
        del self._pending[:-_MOST_PENDING]

    def rename(self, source: str, target: str) -> None:
        for write, *_ in self._pending:
            if f"{write.path}/".startswith(f"{source}/"):
                write.path = target + write.path[len(source) :]

    def _candidates(self, size: int) -> list[tuple[int, frozenset[bytes]]]:
        """The latest first."""
        now = self._starts()
        number, last = self._rounds[-1] if self._rounds else (0, now)
        number += self._steps.has_stepped() or now != last
        count = _MOST_SEARCHED_BYTES // (max(size, 1) * 3 * _MOST_WEIGHTS)
        earlier = list(self._rounds)[::-1][:count]
        return [(own, _samples(starts)) for own, starts in [(number, now), *earlier]]

    def consider(self, write: Write) -> None:
        size, _ = status = _status(write.path)
        if self._began is None or write.began < self._began:
            return
        # The weights may be changed or freed while another thread reads them.
        if threading.get_ident() != self._thread:
            return self._put_off(write, _ABSENT)
        candidates = self._candidates(size)
        found = found_in(write.path, (each for _, own in candidates for each in own))
        number, samples = max(candidates, key=lambda each: len(each[1] & found))
        if not found and write.descriptor is None:
            self._put_off(write, status)
        if found or (size >= self._steps.values() / 2 and is_binary(write.path)):
            events.tell(
                "save",
                round=number,
                where=write.where,
                size=size,
                is_sure=bool(found),
                # The others are in a pretrained model's file too.
                samples=sorted(x.hex() for x in samples & found - _samples(self._untrained)),
            )
