"""The one way in which the worker changes torch or Python.

If a target is missing, or an observer raises, the topic of its row in table.py is lost. The harness
is told, and what needs that topic is inconclusive. The subject goes on as if nothing had happened.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

from . import table

Function = Callable[..., Any]

lost: dict[str, str] = {}  # by topic, the first cause
on_loss: Callable[[str, str], None] | None = None

_real: dict[str, Any] = {}  # by target
_in_place: list[tuple[Any, str, str, str]] = []  # the owner, the name, the target and its topic


def lose(topic: str, cause: str) -> None:
    if topic and topic not in lost:
        lost[topic] = cause
        if on_loss:
            on_loss(topic, cause)


def in_words(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "/".join(frame.filename.split("/")[-2:])
    return f"{type(error).__name__}: {error}, at {place}:{frame.lineno}"


@contextlib.contextmanager
def guard(topic: str, observed: str) -> Iterator[None]:
    """For an observer's own code."""
    try:
        yield
    except Exception as error:
        lose(topic, f"its observer of {observed} raised {in_words(error)}")


def real(target: str) -> Any:
    """As it was before any change."""
    return _real[target]


def change(target: str, make: Callable[[Any], Any]) -> None:
    """Replaces "module.name" or "module.Class.name" by what `make` makes of it."""
    owner_name, _, name = target.rpartition(".")
    row = table.row_of(owner_name, name)

    if not row.is_for_this_python():
        return

    def apply() -> None:
        owner = table.find(owner_name)
        if owner is None or not (hasattr(owner, name) or row.names == "*"):
            if row.is_due():
                version = sys.modules["torch"].__version__
                lose(row.topic, f"it needs {target}, which it does not find with torch {version}")
            return
        before = getattr(owner, name, None)
        new = make(before)
        if isinstance(inspect.getattr_static(owner, name, None), staticmethod):
            new = staticmethod(new)
        for each in (owner, *map(sys.modules.get, row.also)):
            if each is owner or (before is not None and getattr(each, name, None) is before):
                setattr(each, name, new)
        if target not in _real and callable(before):
            _real[target] = before
            _in_place.append((owner, name, target, row.topic))

    when_imported(row.after, apply) if row.after else apply()


def present(target: str) -> Any:
    owner_name, _, name = target.rpartition(".")
    return getattr(table.find(owner_name), name)


def put(owner: str, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        change(f"{owner}.{name}", lambda _, value=value: value)  # type: ignore[misc]


def put_where_present(owner: str, values: Mapping[str, Any]) -> None:
    """For public names, by which others tell one version from another."""
    put(owner, {name: each for name, each in values.items() if hasattr(table.find(owner), name)})


@contextlib.contextmanager
def during(target: str, value: Any) -> Iterator[None]:
    owner_name, _, name = target.rpartition(".")
    table.row_of(owner_name, name)
    owner = table.find(owner_name)
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


class _Builtin:
    """Like a built-in function, and unlike Python's own, it does not bind as a method."""

    def __init__(self, function: Function, target: str) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self.__module__, _, self._name = target.rpartition(".")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._name


def wrap(target: str, wrapper: Function) -> None:
    """`wrapper` gets the function that it replaces, and then the arguments."""

    def make(before: Function) -> Function:
        @functools.wraps(before)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(before, *args, **kwargs)

        # A method of a class that pybind has made looks like a built-in function, and binds.
        owner, _, name = target.rpartition(".")
        binds = hasattr(inspect.getattr_static(table.find(owner), name, None), "__get__")
        is_builtin = inspect.isbuiltin(before) and not binds and name != "__new__"
        return _Builtin(wrapped, target) if is_builtin else wrapped

    change(target, make)


class _Call:
    """The call that an observer watches. It is made once, however often this is called."""

    __slots__ = "_function", "error", "result"

    def __init__(self, function: Function) -> None:
        self._function: Function | None = function
        self.error: BaseException | None = None
        self.result = None

    def __call__(self) -> Any:
        function, self._function = self._function, None
        try:
            if function:
                self.result = function()
        except BaseException as error:
            self.error = error
        if self.error is not None:
            raise self.error
        return self.result


def observed(
    topic: str, name: str, observer: Function, real: Function, /, *args: Any, **kwargs: Any
) -> Any:
    """Calls `real`. The observer gets a function that does so, and the arguments to look at.

    So it can change neither the arguments nor the result, and its own errors reach nobody.
    """
    call = _Call(functools.partial(real, *args, **kwargs))
    cause = ""
    try:
        try:
            observer(call, *args, **kwargs)
        except Exception as error:
            if error is not call.error:
                cause = f"its observer of {name} raised {in_words(error)}"
        return call()
    finally:
        # Arguments that fit neither are the caller's mistake.
        if cause and not isinstance(call.error, TypeError):
            lose(topic, cause)
        call.error = None  # Its traceback holds the call, and the subject's frames.


def observe(target: str, observer: Function, topic: str | None = None) -> None:
    """As `observed`, for every call of the target. `topic` is for one that has another use too."""
    own = table.row_of(*target.rsplit(".", 1)).topic if topic is None else topic
    wrap(target, functools.partial(observed, own, target, observer))


def audit() -> None:
    """Finds what has been put back as it was, after which we may have missed any call."""
    for owner, name, target, topic in _in_place:
        if topic != table.RUN and getattr(owner, name, None) is _real[target]:
            lose(topic, f"something has put the original {target} back")


class _AfterImport:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[], None]]] = {}

    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        if (actions := self.actions.pop(name, None)) is None:
            return None
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.actions[name] = actions  # One who only looks for it may import it later.
        if spec is None or spec.loader is None:
            return None
        spec.loader = copy.copy(spec.loader)
        execute = spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            for action in self.actions.pop(name, ()):
                action()

        spec.loader.exec_module = execute_and_act
        return spec


_after_import = _AfterImport()


def when_imported(name: str, action: Callable[[], None]) -> None:
    if name in sys.modules:
        return action()
    if _after_import not in sys.meta_path:
        sys.meta_path.insert(0, _after_import)
    _after_import.actions.setdefault(name, []).append(action)
