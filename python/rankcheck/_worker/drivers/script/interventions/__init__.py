"""What is done to a script's rank on purpose.

Each module here is named after a sort of intervention, and has a function `arm(intervention,
observers)`. That has an observer call back at the intervention's point, and calls `fire` there.
"""

from __future__ import annotations

import importlib
from dataclasses import dataclass

from ....base.channel import Message
from .. import events
from ..observers import Observers


@dataclass
class Intervention:
    number: int  # its position in the job
    point: Message
    folder: str  # that the rank shares with the harness
    has_fired: bool = False

    def fire(self) -> None:
        if not self.has_fired:
            events.signal({"type": "fired", "number": self.number})
        self.has_fired = True


def arm(interventions: list[Message], observers: Observers, folder: str) -> None:
    for each in interventions:
        with events.unwatched():
            module = importlib.import_module(f".{each['sort']}", __name__)
        module.arm(Intervention(each["number"], each["point"], folder), observers)
