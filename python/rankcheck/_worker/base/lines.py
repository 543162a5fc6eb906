"""Notes which lines of the user's functions run on this rank."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any, ClassVar

from . import source, where
from .channel import Message

# One of the ids that sys.monitoring keeps for no tool in particular.
_TOOL = 4
IS_COSTLY = sys.version_info < (3, 12)


def is_users(owner: object) -> bool:
    cls: Any = type(owner)
    return _has_users_code(cls)


@functools.cache
def _has_users_code(cls: type) -> bool:
    modules = (sys.modules.get(each.__module__) for each in cls.__mro__)
    return any(where.is_beside_subject(getattr(each, "__file__", None)) for each in modules)


class Lines:
    """A function's lines become known when it is first called; the subject's own at once."""

    current: ClassVar[Lines | None] = None  # this rank's

    def __init__(
        self, own: Iterable[CodeType], on_new: Callable[[str], None] | None = None
    ) -> None:
        """`on_new` is for a script, whose top level counts too. It gets each newly run line."""
        Lines.current = self
        self._on_new = on_new
        self.counts_top_level = on_new is not None
        self._waiting: dict[int, set[int]] = {}  # by the id of a code object
        self._met: list[CodeType] = []  # so that no id is used again
        self._news: Message = {}
        for code in own:
            self._meet(code)
        if sys.version_info >= (3, 12):
            # Each event is turned off where it happened, so this soon costs nothing.
            events = sys.monitoring.events
            sys.monitoring.use_tool_id(_TOOL, "rankcheck")
            sys.monitoring.register_callback(_TOOL, events.PY_START, self._on_start)
            sys.monitoring.register_callback(_TOOL, events.LINE, self._on_line)
        else:
            threading.settrace(self._trace)
        self._follow(True)

    @staticmethod
    @contextlib.contextmanager
    def paused() -> Iterator[None]:
        """For the import of a library, which tracing would make several times as slow."""
        if Lines.current is None:
            yield
            return
        Lines.current._follow(False)
        try:
            yield
        finally:
            Lines.current._follow(True)

    @staticmethod
    def call_on(owner: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """For what runs in every step, once the first have shown where that leads.

        Before Python 3.12 a trace slows all code, so it is on only if `owner` is of a user's class.
        """
        if not IS_COSTLY or Lines.current is None:
            return function(*args, **kwargs)
        before = sys.gettrace()
        sys.settrace(Lines.current._trace if is_users(owner) else None)
        try:
            return function(*args, **kwargs)
        finally:
            sys.settrace(before)

    def _follow(self, is_on: bool) -> None:
        if sys.version_info >= (3, 12):
            sys.monitoring.set_events(_TOOL, sys.monitoring.events.PY_START if is_on else 0)
        else:
            sys.settrace(self._trace if is_on else None)

    def news(self) -> Message:
        """The lines that became "known" or "ran" since this was last asked, by file."""
        news, self._news = self._news, {}
        return news

    def add(self, news: Message) -> None:
        """Takes over the news of a fork."""
        for state, files in news.items():
            for file, lines in files.items():
                own = self._news.setdefault(state, {}).setdefault(file, [])
                own += set(lines).difference(own)

    def _note(self, state: str, code: CodeType, lines: Iterable[int]) -> None:
        self._news.setdefault(state, {}).setdefault(where.shown(code.co_filename), []).extend(lines)

    def _meet(self, outer: CodeType) -> set[int]:
        """The lines of this code that have yet to run."""
        if id(outer) not in self._waiting:
            self._met.append(outer)
            counts = outer.co_flags & inspect.CO_OPTIMIZED or self._is_top_level(outer)
            if not (counts and where.is_beside_subject(outer.co_filename)):
                return self._waiting.setdefault(id(outer), set())
            for code in source.codes(outer):
                lines = {line for *_, line in code.co_lines() if line} - {code.co_firstlineno}
                if self._waiting.setdefault(id(code), lines) is lines:
                    self._note("known", code, lines)
        return self._waiting[id(outer)]

    def _is_top_level(self, code: CodeType) -> bool:
        return self.counts_top_level and where.is_own(code.co_filename)

    def _run(self, code: CodeType, line: int) -> None:
        if line in (waiting := self._waiting[id(code)]):
            waiting.remove(line)
            self._note("ran", code, [line])
            if self._on_new:
                self._on_new(f"{where.shown(code.co_filename)}:{line}")

    if sys.version_info >= (3, 12):

        def _on_start(self, code: CodeType, _: int) -> Any:
            if self._meet(code):
                sys.monitoring.set_local_events(_TOOL, code, sys.monitoring.events.LINE)
            return sys.monitoring.DISABLE

        def _on_line(self, code: CodeType, line: int) -> Any:
            self._run(code, line)
            return sys.monitoring.DISABLE

    def _trace(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "line":
            self._run(frame.f_code, frame.f_lineno)
        waiting = self._waiting.get(id(frame.f_code))  # Every call of every function comes here.
        return self._trace if (self._meet(frame.f_code) if waiting is None else waiting) else None
