"""What is done to a script's rank on purpose.

Each module here is named after a sort of intervention, and has a function `arm(intervention,
observers)`. That has an observer call back at the intervention's point, and calls `fire` there.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from ....base.channel import Message
from .. import events
from ..observers import Observers

MODULES = [each.name for each in pkgutil.iter_modules(__path__, f"{__name__}.")]


@dataclass
class Intervention:
    number: int  # its position in the job
    point: Message
    folder: str  # that the rank shares with the harness
    end: Callable[[], None]  # the rank, for a probe that has its answer
    has_fired: bool = False

    def fire(self) -> None:
        if not self.has_fired:
            events.signal({"type": "fired", "number": self.number})
        self.has_fired = True


_armed: set[int] = set()  # A fork has those of its parent.


def arm(
    interventions: list[Message], observers: Observers, folder: str, end: Callable[[], None]
) -> None:
    for each in interventions:
        if each["number"] in _armed:
            continue
        _armed.add(each["number"])
        with events.unwatched():
            module = importlib.import_module(f".{each['sort']}", __name__)
            module.arm(Intervention(each["number"], each["point"], folder, end), observers)
