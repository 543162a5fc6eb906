"""Tells what in a script could notice a rare event: a clock, a handler, a loader's length."""

from __future__ import annotations

import itertools
import linecache
import re
import signal
import sys
import traceback
from types import FrameType
from typing import Any

import torch
from torch.utils import data

from ....base import patches, table, where
from .. import events
from . import clocks, digests
from .loaders import Fetched, Loaders
from .training import Training

_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT, signal.SIGHUP)
_MOST_CLOCKS = 32
_CATCHES_ALL = re.compile(r"except\s*(:|\($|.*(Exception|RuntimeError|Memory|OOM))").match


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_caught(file: str, number: int) -> bool:
    """Whether a handler round this line could take an error for lack of memory."""
    lines = [
        (at, x) for at, x in enumerate(linecache.getlines(file), 1) if x.strip()[:1] not in "#"
    ]
    depth = min((_depth(line) for at, line in lines if at == number), default=0)
    for at, line in reversed([each for each in lines if each[0] < number]):
        if _depth(line) >= depth or line.lstrip().startswith(")"):
            continue
        depth, words = _depth(line), line.strip()
        later = (x.strip() for below, x in lines if below > at and _depth(x) <= depth)
        handlers = itertools.takewhile(lambda x: x.startswith("except"), later)
        if "suppress(" in words or (words.startswith("try:") and any(map(_CATCHES_ALL, handlers))):
            return True
        if words.startswith(("def ", "async def ")):
            break
    return False


def _may_have_labels(batch: Any) -> bool:
    """Plain numbers that measure something are all that it cannot have."""
    parts = digests.found_in(batch, (torch.Tensor, str, int, type(None)))
    return not parts or not all(
        isinstance(x, torch.Tensor) and x.is_floating_point() and x.numel() and bool(x.frac().all())
        for x in parts
    )


def name_of(cls: type) -> str:
    """The same in a spawned child, whose main module has another name."""
    return f"{cls.__module__.replace('__mp_main__', '__main__')}:{cls.__qualname__}"


def _data_sets(dataset: Any) -> list[list[Any]]:
    """From the outermost Subset to the whole. A stream may deal out one that it holds."""
    if isinstance(dataset, data.IterableDataset):
        held = (x for x in vars(dataset).values() if isinstance(x, data.Dataset))
        return next(map(_data_sets, held), [])
    is_part = isinstance(dataset, data.Subset)
    which = digests.of_parts([*map(int, dataset.indices[:64])]) if is_part else 0
    own = [name_of(type(dataset)), len(dataset), which]
    return [own, *(_data_sets(dataset.dataset) if is_part else [])]


class Habits:
    def __init__(self, training: Training, loaders: Loaders) -> None:
        self._training = training
        self._clocks: set[tuple[Any, int]] = set()
        self._sites: set[str] = set()
        training.forwards.before.append(self._begin)
        training.steps.round_begun.append(self._begin_round)
        loaders.on_first_batch.append(self._tell_of_loader)

    def _begin(self) -> None:
        self._training.forwards.before.remove(self._begin)
        frames = traceback.walk_stack(sys._getframe())
        lines = [(frame.f_code.co_filename, line) for frame, line in frames]
        with events.unwatched():
            if any(_is_caught(file, line) for file, line in lines if where.shown(file)):
                events.tell("catches", False)

    def _begin_round(self, number: int) -> None:
        if number == 0:
            clocks.on_read.append(self._read_clock)
            usual = signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler, None
            handled = [int(each) for each in _SIGNALS if signal.getsignal(each) not in usual]
            events.tell("signals", False, numbers=handled)

    def _read_clock(self, frame: FrameType) -> None:
        site = frame.f_code, frame.f_lineno
        if site not in self._clocks and len(self._clocks) < _MOST_CLOCKS:
            self._clocks.add(site)
            is_users = where.is_beside_subject(frame.f_code.co_filename)
            events.tell("clock", False, passes=self._training.passes_begun(), is_users=is_users)

    def _tell_of_loader(self, sampler: type, dataset: Any, fetched: Fetched, batch: Any) -> None:
        if fetched.site in self._sites:
            return
        self._sites.add(fetched.site)
        with patches.guard(table.NOTHING, "a loader"), digests.unseen():
            events.tell(
                "loader",
                False,
                site=fetched.site,
                data_sets=_data_sets(dataset),
                batch_size=fetched.length,
                indices=fetched.indices,
                is_even=sampler is data.DistributedSampler,
                may_have_labels=_may_have_labels(batch),
            )
