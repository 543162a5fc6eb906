"""Sends the rank the point's `signal`, whose handler then runs at once."""

from __future__ import annotations

from signal import raise_signal

from ..observers import Observers
from ..probing import moments
from . import Intervention


def arm(signal: Intervention, observers: Observers) -> None:
    moments.at_step(signal, observers, lambda: raise_signal(signal.point["signal"]))
