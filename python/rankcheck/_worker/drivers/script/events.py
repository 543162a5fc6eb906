"""Sends what the rank sees to the harness, as it happens."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from posix import getpid  # The watch on libraries looks at the one in `os`.
from typing import Any

from ...base import patches, table
from ...base.channel import Channel, Message

sent = 0
_channel: Channel | None = None
_pid = 0
_thread = threading.local()
_counting = threading.RLock()


def begin(channel: Channel) -> None:
    global _channel, _pid, sent
    _channel, _pid, sent = channel, getpid(), 0


def is_rank() -> bool:
    """A fork, such as a loader's worker, tells of nothing unless it begins by itself.

    A hook for forks would learn that too late, since a library's own may run first and use files.
    """
    return getpid() == _pid


def is_watching() -> bool:
    return is_rank() and not getattr(_thread, "is_unwatched", False)


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For our own doings, and for the parts of a deed that is told as a whole."""
    before, _thread.is_unwatched = getattr(_thread, "is_unwatched", False), True
    try:
        yield
    finally:
        _thread.is_unwatched = before


def signal(message: Message) -> None:
    if _channel and is_rank():
        _channel.send(message)


def tell(what: str, is_news: bool = True, /, **facts: Any) -> None:
    """An event that is no news does not count as progress."""
    global sent
    if _channel and is_rank():
        with _counting:
            _channel.send({"type": "seen", "what": what, "is_news": is_news, **facts})
            sent += 1


def guard(observed: str) -> contextlib.AbstractContextManager[None]:
    """For code of the observers of steps that runs outside a patch."""
    return patches.guard(table.STEPS, observed)


def observe(target: str, observer: Callable[..., Any], topic: str | None = None) -> None:
    """As patches.observe, but in the rank's own process alone."""
    patches.observe(target, lambda *a, **k: is_rank() and observer(*a, **k), topic)
