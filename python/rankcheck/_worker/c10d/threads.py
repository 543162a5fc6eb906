"""Tells whether this process's other threads can go on by themselves."""

from __future__ import annotations

import os
import threading
from _io import open
from collections.abc import Container
from posix import listdir  # A script's rank watches the one in `os`, and `open` too.

_FUTEX = {"x86_64": "202", "aarch64": "98"}.get(os.uname().machine)
_PRIVATE = 0x80  # No other process can wake such a futex.


ours: set[int] = set()  # that never make a call


def all_ids() -> set[int]:
    return set(map(int, listdir("/proc/self/task")))


def _state(task: int, name: str) -> str:
    with open(f"/proc/self/task/{task}/{name}") as file:
        return file.read()


def _blocked_states(ignored: Container[int | None]) -> list[str] | None:
    states = []
    for task in all_ids():
        if task == threading.get_native_id() or task in ignored or task in ours:
            continue
        number, *arguments = _state(task, "syscall").split()
        if number != _FUTEX or not int(arguments[1], 16) & _PRIVATE or int(arguments[3], 16):
            return None
        states.append(_state(task, "schedstat"))
    return states


def others_are_blocked(ignored: Container[int | None] = ()) -> bool:
    """Whether each waits with no time-out for another thread: in a lock, a join or a future.

    One might wake another between our looks at the two, so none may have run between two rounds.
    """
    try:
        first = _blocked_states(ignored)
        return first is not None and first == _blocked_states(ignored)
    except OSError:  # A thread has just ended, or the system does not tell.
        return False
