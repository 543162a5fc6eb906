"""Keeps the lines with a digit that the rank prints or logs, once it has evaluated something."""

from __future__ import annotations

import collections
import contextlib
import re
from collections.abc import Callable

from .. import events, process

_MOST_LINES = 1024  # from the start, and as many from the end
_MOST_FILES = 32
_MOST_BYTES = 1 << 15  # from a file's end
_LONGEST = 1000

_has_digit = re.compile(rb"\d|nan|inf", re.IGNORECASE).search


class Reports:
    def __init__(self, position: Callable[[], tuple[int, int]]) -> None:
        """`position` gives the numbers of forwards that have learnt nothing, and of steps."""
        self._position = position
        self._first: list[tuple[int, int, str]] = []
        self._last: collections.deque[tuple[int, int, str]] = collections.deque(maxlen=_MOST_LINES)
        self._open = {1: b"", 2: b""}  # each stream's unfinished line
        self._files: dict[str, None] = {}
        process.on_output[:] = [self._write]

    def _write(self, stream: int, data: bytes) -> None:
        """A line that is drawn over the last keeps its return. It ends with its write, since a
        logger would go on in the same line."""
        if not self._position()[0]:
            return
        *lines, rest = re.split(rb"\r?\n|(?=\r)", self._open[stream] + data)
        if rest.startswith(b"\r"):
            lines, rest = [*lines, rest], b""
        self._open[stream] = rest[:_LONGEST]
        self._add(lines)

    def _add(self, lines: list[bytes]) -> None:
        for line in filter(_has_digit, lines):
            kept = self._first if len(self._first) < _MOST_LINES else self._last
            kept.append((*self._position(), line[:_LONGEST].decode(errors="replace")))

    def note_file(self, path: str) -> None:
        if len(self._files) < _MOST_FILES:
            self._files[path] = None

    def tell(self, open_files: list[str]) -> None:
        if not self._position()[0]:
            return
        self._add([*self._open.values()])
        for path in {**self._files, **dict.fromkeys(open_files)}:
            with events.unwatched(), contextlib.suppress(OSError), open(path, "rb") as file:
                file.seek(max(0, file.seek(0, 2) - _MOST_BYTES))
                if b"\0" not in (text := file.read()):
                    self._add(text.splitlines())
        events.tell("reported", lines=[[*each] for each in (*self._first, *self._last)])
