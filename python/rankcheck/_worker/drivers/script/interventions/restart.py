"""Tells what a restart reads, before it trains, of the files that an earlier training has left.

Passes that lead to no step, and are followed by the load of a save, were only a warm-up. One
that takes steps cannot be taken back, and the restart is then given up.
"""

from __future__ import annotations

import os
import stat
import time

from ....base import patches, table
from ....base.channel import Message
from .. import events
from ..observers import Observers, saves
from ..probing import give_up
from . import Intervention


class _Restart:
    def __init__(self, restart: Intervention, observers: Observers) -> None:
        self._restart, self._observers = restart, observers
        self._began = time.time_ns() - 5_000_000  # A file's clock lags by a tick.
        samples = restart.point["samples"]
        self._rounds = {bytes.fromhex(sample): number for sample, number in samples.items()}
        self._considered: set[str] = set()
        self._found: set[bytes] = set()  # in the files that it has read
        self._late: list[Message] | None = None  # read since a pass that may be a warm-up
        observers.files.on_read.append(self._read)
        observers.training.steps.before_settling.append(self._end_warm_up)
        observers.training.steps.round_begun.append(self._begin_round)
        self._is_unloaded = False  # It has begun to train on weights that are in no save.
        self._loads = 0  # before the last round began

    def _tell(self, read: Message) -> None:
        if self._late is not None:
            return self._late.append(read)
        self._restart.fire()
        events.tell("resumed", **read)

    def _note(self, path: str, where: str, found: set[bytes], may_be_save: bool) -> None:
        self._found |= found
        number = max((self._rounds[each] for each in found), default=None)
        self._tell({"path": path, "where": where, "round": number, "may_be_save": may_be_save})

    def _read(self, path: str, where: str) -> None:
        files, point = self._observers.files, self._restart.point
        with patches.guard(table.SAVES, "loads"), files.journal.muted():
            if path in self._considered or not os.path.isfile(path):
                return
            self._considered.add(path)
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and point["since"] <= status.st_mtime_ns < self._began:
                is_like_one = status.st_size >= point["least"] and saves.is_binary(path)
                found = saves.found_in(path, self._rounds)
                self._note(files.shown(path), where, found, is_like_one)

    def _end_warm_up(self) -> None:
        steps = self._observers.training.steps
        if self._late is None or steps.has_stepped():
            return
        if self._observers.saves.samples() & self._found:
            steps.forget_passes()
            events.tell("warmed up")
            late, self._late = self._late, None
            for read in late:
                self._tell(read)

    def _look_for_late_load(self, number: int) -> None:
        """One that never loads may train its way to a save's weights, but only in that round."""
        found = self._observers.saves.samples() & self._rounds.keys()
        if found and number not in map(self._rounds.get, found):
            give_up("it takes steps before it loads its weights")

    def _begin_round(self, number: int) -> None:
        loads = self._observers.training.steps.loads
        if number > 0 and self._is_unloaded and loads > self._loads:
            self._look_for_late_load(number)
        self._loads = loads
        on_read = self._observers.files.on_read
        if self._read not in on_read:
            return
        self._late = None
        if number == 0:
            found = self._observers.saves.samples() & self._rounds.keys()
            self._is_unloaded = not found
            if not found:
                self._late = []
                return
            self._note("", "", set(found), True)  # A launcher may have read them.
        on_read.remove(self._read)
        if self._restart.point["ends"]:
            self._restart.end()


def arm(restart: Intervention, observers: Observers) -> None:
    _Restart(restart, observers)
