"""Puts the script's clocks forward by a day."""

from __future__ import annotations

from ..observers import Observers, clocks
from ..probing import moments
from . import Intervention


def _jump() -> None:
    clocks.ahead = 24 * 60 * 60


def arm(clock: Intervention, observers: Observers) -> None:
    moments.at_step(clock, observers, _jump)
