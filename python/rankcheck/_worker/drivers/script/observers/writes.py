"""Follows each file that the rank writes until it is closed.

Nothing tells us of a close or a flush. It is enough to look just before the rank does something
that another could wait for: a collective, a write to the store, or a change to another file.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from . import digests

_BLOCK = 1 << 24


def content(path: str, start: int = 0, end: int | None = None) -> digests.Digest:
    """None if there is none."""
    digest = None
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(start)
        while block := file.read(_BLOCK if end is None else min(_BLOCK, end - file.tell())):
            digest = digests.of_parts(digest, digests.of_bytes(block))
    return digest


@dataclass
class Write:
    path: str
    line: str
    where: str
    appends: bool
    is_of_interest: bool
    descriptor: int | None = None  # None if it is out of our sight, and so taken to be closed
    inode: int = 0
    # As they were when the rank last gave others a sign; None until it has.
    offset: int | None = None
    size: int = 0
    changed: int = 0
    began: float = field(default_factory=time.monotonic)

    def position(self) -> int | None:
        """None once it is closed. A reader of the same file may have got its descriptor."""
        with contextlib.suppress(OSError):
            if self.descriptor is not None and os.fstat(self.descriptor).st_ino == self.inode:
                is_writable = fcntl.fcntl(self.descriptor, fcntl.F_GETFL) & os.O_ACCMODE
                return os.lseek(self.descriptor, 0, os.SEEK_CUR) if is_writable else None
        return None


def _size(path: str) -> int:
    with contextlib.suppress(OSError):
        return os.stat(path).st_size
    return 0


class Writes:
    def __init__(
        self, went_on: Callable[[Write, digests.Digest], None], closed: Callable[[Write], None]
    ) -> None:
        """`went_on` gets what has come to a file after a sign, unless it was appended."""
        self._went_on, self._closed = went_on, closed
        self.open: list[Write] = []

    def add(self, write: Write) -> None:
        if write.descriptor is not None:
            status = os.fstat(write.descriptor)
            if not stat.S_ISREG(status.st_mode):
                return
            write.inode = status.st_ino
        self.open.append(write)

    def rename(self, source: str, target: str) -> None:
        for write in self.open:
            write.path = target if write.path == source else write.path

    def look(self, is_sign: bool) -> None:
        writes, self.open = self.open, []
        for write in writes:
            position = write.position()
            if position is None:
                if write.offset is not None and _size(write.path) > write.size:
                    self._tell(write, None)
                self._closed(write)
                continue
            self.open.append(write)
            if is_sign and write.descriptor is not None:
                try:
                    status = os.fstat(write.descriptor)
                except OSError:  # Another thread has just closed it.
                    continue
                now = status.st_size, status.st_mtime_ns
                # To read it moves the position too.
                if write.offset not in (None, position) and now != (write.size, write.changed):
                    self._tell(write, position)
                write.offset, (write.size, write.changed) = position, now

    def _tell(self, write: Write, end: int | None) -> None:
        start = write.offset or 0
        is_new = not write.appends and (end is None or end > start)
        self._went_on(write, content(write.path, start, end) if is_new else None)
