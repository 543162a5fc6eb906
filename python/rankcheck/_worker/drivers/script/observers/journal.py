"""Reads the uses of files that containment has seen at the kernel (harness/containment/journal.h).

Those that Python's observers have not told of are the doings of subprocesses, loaders' workers and
compiled code.
"""

from __future__ import annotations

import contextlib
import os
import posix  # The functions of `os` are observed.
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

_BLOCK = 1 << 16


@dataclass
class Entry:
    use: str
    path: str
    size: int | None  # before the use; None if there was no such file
    failed: bool
    time: float


class Journal:
    def __init__(self, path: str | None, hear: Callable[[Entry], None]) -> None:
        self._hear = hear
        self.follow(path)

    def follow(self, path: str | None) -> None:
        self._file = posix.open(path, os.O_RDONLY) if path else None
        self._rest = b""
        self._muted: list[int] = []  # threads
        self._lock = threading.RLock()

    def catch_up(self) -> None:
        with self._lock:
            while self._file is not None and (block := os.read(self._file, _BLOCK)):
                *whole, self._rest = (self._rest + block).split(b"\0")
                for thread, use, size, failed, time, path in (e.split(b" ", 5) for e in whole):
                    if int(thread) not in self._muted:
                        found = int(size) if int(size) >= 0 else None
                        entry = use.decode(), os.fsdecode(path), found, failed == b"1", float(time)
                        self._hear(Entry(*entry))

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        """What this thread does meanwhile is ours, or is told of in another way."""
        self.catch_up()
        self._muted.append(thread := threading.get_native_id())
        try:
            yield
        finally:
            self.catch_up()
            self._muted.remove(thread)
