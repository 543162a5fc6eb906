"""Tells what a restart reads, before it trains, of the files that an earlier training has left."""

from __future__ import annotations

import os
import stat
import time

from ....base import patches, table
from .. import events
from ..observers import Observers, saves
from . import Intervention


def arm(restart: Intervention, observers: Observers) -> None:
    point, began = restart.point, time.time_ns() - 5_000_000  # A file's clock lags by a tick.
    rounds = {bytes.fromhex(sample): number for sample, number in point["samples"].items()}
    considered: set[str] = set()

    def tell(path: str, where: str, found: set[bytes], may_be_save: bool) -> None:
        restart.fire()
        number = max((rounds[each] for each in found), default=None)
        events.tell("resumed", path=path, where=where, round=number, may_be_save=may_be_save)

    def consider(path: str, where: str) -> None:
        if path in considered or not os.path.isfile(path):
            return
        considered.add(path)
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and point["since"] <= status.st_mtime_ns < began:
            is_like_one = status.st_size >= point["least"] and saves.is_binary(path)
            tell(observers.files.shown(path), where, saves.found_in(path, rounds), is_like_one)

    def read(path: str, where: str) -> None:
        with patches.guard(table.SAVES, "loads"), observers.files.journal.muted():
            consider(path, where)

    def begin_round(_: int) -> None:
        if read not in observers.files.on_read:
            return
        observers.files.on_read.remove(read)
        # A launcher may have read them, and handed them on.
        if found := observers.saves.samples() & rounds.keys():
            tell("", "", set(found), True)
        if point["ends"]:
            restart.end()

    observers.files.on_read.append(read)
    observers.training.steps.round_begun.append(begin_round)
