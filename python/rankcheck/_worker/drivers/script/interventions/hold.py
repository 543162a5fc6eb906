"""Holds the rank back just before one use of a file, until the harness lets it go on."""

from __future__ import annotations

import os
import time

from ....c10d import work
from .. import events
from ..observers import Observers
from ..observers.files import BELOW_PYTHON, Use
from . import Intervention

_PAUSE = 0.01
_MOST_LAGS = 200


def arm(hold: Intervention, observers: Observers) -> None:
    def wait() -> None:
        hold.fire()
        events.signal({"type": "held", "number": hold.number})
        with events.unwatched():
            os.close(os.open(f"{hold.folder}/held-{hold.number}", os.O_CREAT | os.O_WRONLY))
            while not os.path.exists(f"{hold.folder}/go-{hold.number}"):
                time.sleep(_PAUSE)

    def before(use: Use) -> None:
        if (use.use, use.line) != (hold.point["use"], hold.point["line"]):
            return
        use.is_of_interest = True
        if use.nth == hold.point["nth"] and not use.line.endswith(BELOW_PYTHON):
            wait()

    # We hear of such a use only afterwards, so the rank waits before the line that led to it.
    def before_line(line: str) -> None:
        if line + BELOW_PYTHON == hold.point["line"]:
            wait()

    # Two ranks that keep one file open must write in turn, or each may read back the other's bytes.
    lags = iter(range(_MOST_LAGS))

    def lag() -> None:
        if hold.has_fired and observers.files.has_open_writes() and next(lags, None) is not None:
            time.sleep(2 * _PAUSE)

    if hold.point["use"] == "open" and hold.number > 0:
        work.after_wait.append(lag)
    observers.files.before.append(before)
    observers.files.before_line.append(before_line)
