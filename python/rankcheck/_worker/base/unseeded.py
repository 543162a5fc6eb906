"""Knows whether Python's global generator is still as it was before any script could seed it."""

from __future__ import annotations

import random

_start: list[tuple[int, ...]] = []  # its words and position, before the first draw and after it


def seed(value: int | None) -> None:
    random.seed(value)
    before = random.getstate()
    random.getrandbits(32)
    _start[:] = before[1], random.getstate()[1]
    random.setstate(before)


def words_drawn() -> int | None:
    """None if it has been seeded since, or has used up its first 624 words."""
    state = random.getstate()[1]
    if state in _start[:1]:
        return 0
    return int(state[-1]) if _start and state[:-1] == _start[1][:-1] else None
