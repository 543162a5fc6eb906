"""Holds the rank back just before one use of a file, until the harness lets it go on."""

from __future__ import annotations

import os
import time

from .. import events
from ..observers import Observers
from ..observers.files import Use
from . import Intervention

_PAUSE = 0.01


def arm(hold: Intervention, observers: Observers) -> None:
    def before(use: Use) -> None:
        if (use.use, use.line) != (hold.point["use"], hold.point["line"]):
            return
        use.is_of_interest = True
        if use.nth == hold.point["nth"]:
            hold.fire()
            events.signal({"type": "held", "number": hold.number})
            while not os.path.exists(f"{hold.folder}/go-{hold.number}"):
                time.sleep(_PAUSE)

    observers.files.before.append(before)
