"""Sends what the rank sees to the harness, as it happens."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ...base import patches, table
from ...base.channel import Channel, Message

sent = 0
_channel: Channel | None = None
_thread = threading.local()
_counting = threading.RLock()


def begin(channel: Channel) -> None:
    global _channel, sent
    _channel, sent = channel, 0
    os.register_at_fork(after_in_child=_leave)


def _leave() -> None:
    """A fork, such as a loader's worker, tells of nothing unless it begins by itself."""
    global _channel
    _channel = None


def is_rank() -> bool:
    return _channel is not None


def is_watching() -> bool:
    return _channel is not None and not getattr(_thread, "is_unwatched", False)


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For our own doings, and for the parts of a deed that is told as a whole."""
    before, _thread.is_unwatched = getattr(_thread, "is_unwatched", False), True
    try:
        yield
    finally:
        _thread.is_unwatched = before


def signal(message: Message) -> None:
    if _channel:
        _channel.send(message)


def tell(what: str, is_news: bool = True, /, **facts: Any) -> None:
    """An event that is no news does not count as progress."""
    global sent
    if _channel:
        with _counting:
            _channel.send({"type": "seen", "what": what, "is_news": is_news, **facts})
            sent += 1


def guard(observed: str) -> contextlib.AbstractContextManager[None]:
    """For code of the observers of steps that runs outside a patch."""
    return patches.guard(table.STEPS, observed)


def observe(target: str, observer: Callable[..., Any], topic: str | None = None) -> None:
    """As patches.observe, but in the rank's own process alone."""
    patches.observe(target, lambda *a, **k: is_rank() and observer(*a, **k), topic)
