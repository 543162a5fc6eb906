"""Sends what the rank sees to the harness, as it happens."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ...base.channel import Channel, Message

sent = 0
_channel: Channel | None = None
_thread = threading.local()
_counting = threading.RLock()


def begin(channel: Channel) -> None:
    global _channel
    _channel = channel
    os.register_at_fork(after_in_child=_leave)


def _leave() -> None:
    """A fork of a rank, such as a loader's worker, is no rank."""
    global _channel
    _channel = None


def is_rank() -> bool:
    return _channel is not None


def is_watching() -> bool:
    return _channel is not None and not getattr(_thread, "is_blind", False)


@contextlib.contextmanager
def blind() -> Iterator[None]:
    """For our own doings, and for the parts of a deed that is told as a whole."""
    before, _thread.is_blind = getattr(_thread, "is_blind", False), True
    try:
        yield
    finally:
        _thread.is_blind = before


def signal(message: Message) -> None:
    if _channel:
        _channel.send(message)


def tell(what: str, **facts: Any) -> None:
    global sent
    if _channel:
        with _counting:
            sent += 1
            _channel.send({"type": "seen", "what": what, **facts})


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Puts the decorated function in place of a method. It gets the real one first."""

    def install(observer: Callable[..., Any]) -> None:
        real = getattr(owner, name)

        @functools.wraps(real)
        def observed(*args: Any, **kwargs: Any) -> Any:
            return observer(real, *args, **kwargs) if is_rank() else real(*args, **kwargs)

        setattr(owner, name, observed)

    return install
