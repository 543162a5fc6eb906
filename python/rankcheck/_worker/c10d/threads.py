"""Tells whether this process's other threads can go on by themselves.

Every step of DDP asks this. Under containment each open and each listing stops the process, so the
files of /proc are kept open.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Container
from posix import close, listdir, open  # A script's rank watches those in `os`.

_FUTEX = {"x86_64": b"202", "aarch64": b"98"}.get(os.uname().machine)
_PRIVATE = 0x80  # No other process can wake such a futex.
_MOST_OPEN = 32

ours: set[int] = set()  # that never make a call
_listed: set[int] = set()  # when it was last asked


class _Open:
    descriptor = -1

    def __init__(self, path: str) -> None:
        self.descriptor = open(path, os.O_RDONLY)

    def __del__(self) -> None:
        if self.descriptor >= 0:
            close(self.descriptor)


_kept_open = functools.lru_cache(_MOST_OPEN)(_Open)
os.register_at_fork(after_in_child=_kept_open.cache_clear)


def all_ids() -> set[int]:
    return set(map(int, listdir("/proc/self/task")))


def _state(task: int, name: str) -> bytes:
    file = _kept_open(f"/proc/self/task/{task}/{name}")
    return os.pread(file.descriptor, 512, 0)


def _count() -> int:
    return int(_state(threading.get_native_id(), "stat").rpartition(b")")[2].split()[17])


def _blocked_states(tasks: set[int], ignored: Container[int | None]) -> list[bytes] | None:
    """Raises OSError if one of them has ended."""
    states = []
    for task in tasks - {threading.get_native_id()}:
        if task in ignored or task in ours:
            _state(task, "schedstat")
            continue
        number, *arguments = _state(task, "syscall").split()
        if number != _FUTEX or not int(arguments[1], 16) & _PRIVATE or int(arguments[3], 16):
            return None
        states.append(_state(task, "schedstat"))
    return states


def others_are_blocked(ignored: Container[int | None] = ()) -> bool:
    """Whether each waits with no time-out for another thread: in a lock, a join or a future.

    One might wake or start another between our looks at the two. So none may have run between two
    rounds, and a count between those must find no other.
    """
    global _listed
    for is_stale in (False, True):
        try:
            tasks = _listed = all_ids() if is_stale else _listed
            if (first := _blocked_states(tasks, ignored)) is None:
                return False
            if len(tasks) == _count() and threading.get_native_id() in tasks:
                return first == _blocked_states(tasks, ignored)
        except OSError:  # A thread has ended, or the system does not tell.
            _kept_open.cache_clear()
    return False
