"""Lets the host run past NCCL calls that wait for a rank which is held back, as a real one does.

The point has the numbers of two holds: that of the other rank, `from` which this one runs ahead,
and its own, `until` whose end it does. What it computes meanwhile lacks those calls' results.
"""

from __future__ import annotations

import os
import time

from ....c10d.work import Work, stream
from .. import events
from ..observers import Observers
from . import Intervention

_PAUSE = 0.001


def arm(ahead: Intervention, observers: Observers) -> None:
    skipped: list[Work] = []

    def is_there(sign: str, hold: str) -> bool:
        with events.unwatched():
            return os.path.exists(f"{ahead.folder}/{sign}-{ahead.point[hold]}")

    def catch_up() -> None:
        while skipped:
            skipped.pop(0).finish()

    def skips(work: Work) -> bool:
        while not (is_there("go", "from") or is_there("go", "until")):
            if not skipped and all(call.poll() for call in work.calls):
                return False
            if is_there("held", "from"):
                ahead.fire()
                skipped.append(work)
                return True
            time.sleep(_PAUSE)
        stream.skips = None
        catch_up()
        return False

    stream.skips = skips
    stream.after_wait.insert(0, catch_up)
