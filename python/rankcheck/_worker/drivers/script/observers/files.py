"""Tells what the rank does with files: through Python as it happens, and all else soon after.

A use is told once it is done. A look has the time at which it ended, and a change the time at which
it began, so a look that saw a change is always the later.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .... import libraries
from ....base import patches, table, where
from ....c10d import calls
from .. import events
from . import digests, writes
from .journal import Entry, Journal
from .writes import Write, Writes

# It follows the line of a use that a subprocess, a loader's worker or compiled code has made.
BELOW_PYTHON = ", below Python"

_LOOKS = ("ask", "list", "read")
_MAX_RECENT = 4096
# A rank that repeats itself with less work than this between is polling.
_POLL_CPU_SECONDS = 0.001
_PAUSE = 0.01


@dataclass
class Use:
    use: str
    line: str
    nth: int  # among the rank's such uses at that line
    # It is then always told: a read with a digest of all it could read, a write with what it wrote.
    is_of_interest: bool = False
    found: int | None = None
    existed: bool = False
    failed: bool = False


class Files:
    def __init__(self, journal: str | None, tmp: str, on_written: Callable[[Write], None]) -> None:
        # These three are for interventions.
        self.on_read: list[Callable[[str, str], None]] = []  # They get a path and a line.
        self.before: list[Callable[[Use], None]] = []
        self.before_line: list[Callable[[str], None]] = []
        self.journal = Journal(journal, self._hear)
        self.writes = Writes(self._tell_of_more, self._tell_of_close)
        self.on_rename: list[Callable[[str, str], None]] = [self.writes.rename]
        self._on_written = on_written
        self._line = ""  # the last of the user's to run for the first time
        self._roots = {os.getcwd(): ".", os.path.realpath(tmp): "$TMPDIR"}
        self._counts: collections.Counter[tuple[str, str]] = collections.Counter()
        self._recent: dict[tuple[str, str, str], Any] = {}
        # Following links takes a call for each folder on the way, and each is stopped.
        self._real_folder = functools.lru_cache(_MAX_RECENT)(os.path.realpath)
        self._calls = 0
        self._cpu = self._polled = 0.0
        calls.before.append(self.give_sign)

    def begin_line(self, line: str) -> None:
        self.catch_up()
        self._line = line
        for listener in self.before_line if events.is_watching() else ():
            listener(line)

    def has_open_writes(self) -> bool:
        return any(each.is_of_interest for each in self.writes.open)

    def give_sign(self) -> None:
        """The rank is about to do something that another may wait for."""
        self.catch_up(is_sign=True)

    def catch_up(self, is_sign: bool = False) -> None:
        if events.is_watching():
            with patches.guard(table.FILES, "files"), events.unwatched():
                self.journal.catch_up()
                if self.writes.open:
                    with self.journal.muted():
                        self.writes.look(is_sign)

    def shown(self, path: Any) -> str:
        folder, name = os.path.split(os.path.abspath(os.fsdecode(path)))
        whole = os.path.join(self._real_folder(folder), name)
        for root, shown in sorted(self._roots.items(), reverse=True):
            if whole == root or whole.startswith(f"{root}/"):
                whole = shown + whole[len(root) :]
                break
        return whole.encode(errors="replace").decode()

    def _begin(self, use: str, line: str) -> Use:
        event = Use(use, line, self._counts[use, line])
        self._counts[use, line] += 1
        for listener in self.before:
            listener(event)
        return event

    def _hear(self, entry: Entry) -> None:
        if not self._line:
            return
        path, line = self.shown(entry.path), self._line + BELOW_PYTHON
        for use in ("open", "fill") if entry.use == "fill" else (entry.use,):
            event = self._begin(use, line)
            event.existed, event.failed = entry.size is not None, entry.failed
            event.found = entry.size if use == "read" else None
            self._send(event, path, entry.time, self._line)
            if use in ("open", "replace") and not entry.failed:
                write = Write(entry.path, line, self._line, False, event.is_of_interest)
                write.began = entry.time
                self.writes.add(write)
            for listener in self.on_read if use == "read" else ():
                listener(entry.path, self._line)

    def _tell_of_more(self, write: Write, content: digests.Digest) -> None:
        event = Use("go on", write.line, 0, found=content, existed=True)
        self._send(event, self.shown(write.path), time.monotonic(), write.where)

    def _tell_of_close(self, write: Write) -> None:
        if write.is_of_interest:
            facts = {"path": self.shown(write.path), "content": writes.content(write.path)}
            events.tell("written", **facts, time=time.monotonic())
        self._on_written(write)

    def _send(self, event: Use, path: str, moment: float, line: str, is_news: bool = True) -> None:
        facts = {"path": path, "time": moment, "where": line, "calls": calls.made}
        events.tell("file", is_news, **vars(event), **facts)

    @contextlib.contextmanager
    def use(self, use: str, path: Any) -> Iterator[Use]:
        libraries.note_file(use, path)
        if use not in (*_LOOKS, "fill"):
            self.writes.look(is_sign=True)
        event = self._begin(use, where.caller())
        began = time.monotonic()
        try:
            yield event
        except OSError:
            event.failed = True
            raise
        finally:
            self._tell(event, self.shown(path), time.monotonic() if use in _LOOKS else began)

    def _tell(self, event: Use, path: str, moment: float) -> None:
        if self._calls != calls.made or event.use in ("make", "replace", "remove"):
            self._real_folder.cache_clear()
        if self._calls != calls.made or len(self._recent) > _MAX_RECENT:
            self._calls, self._recent = calls.made, {}
        key = event.use, path, event.line
        is_news = key not in self._recent or self._recent[key] != event.found
        is_idle = time.thread_time() - self._cpu < _POLL_CPU_SECONDS
        if not is_news and is_idle and moment - self._polled > _PAUSE:
            self._polled = moment
            events.signal({"type": "polls"})
        self._recent[key] = event.found
        if is_news or event.use not in _LOOKS or event.is_of_interest:
            # A library may spawn the rank, and leave none of the user's lines on its stack.
            line = where.here() if where.has_users_frame() else f"{event.line}, in a library"
            self._send(event, path, moment, line, is_news)
        self._cpu = time.thread_time()
