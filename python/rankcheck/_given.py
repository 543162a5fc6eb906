"""`rankcheck.given`: a user's own property, and the assertions for its body."""

import functools
import inspect
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from rankcheck import _check, _crossing, _server
from rankcheck._inputs import Input

Test = TypeVar("Test", bound=Callable[..., Any])

# The pytest plugin sets these.
fixtures = ".rankcheck"
outranking: dict[str, list[str]] = {}


class Observer(Protocol):
    """What a rank's driver puts in `observer` while it runs a body."""

    def note(self, name: str, value: object, options: dict[str, object]) -> None: ...
    def drop(self) -> None: ...


observer: Observer | None = None


@dataclass(frozen=True)
class Given:
    """A decorated function has this as `_rankcheck_given`, where the driver looks for it."""

    body: Callable[..., Any]
    inputs: dict[str, Input]
    line: tuple[str, int]


def _is_plain(value: object) -> bool:
    return (
        value is None
        or type(value) in (bool, int, str)
        or (type(value) is float and value - value == 0)
    )


def _run(test: Callable[..., Any], found: Given, values: dict[str, Any]) -> None:
    __tracebackhide__ = True
    function = inspect.unwrap(found.body)
    file = function.__code__.co_filename
    if not os.path.isfile(file):
        raise ValueError(f"each rank imports the test's file, and {function.__name__} is in none")
    name = function.__qualname__
    flags = {**getattr(test, "_rankcheck_settings", {}), **outranking}
    flags |= {"--python": [sys.executable], "--fail-fast": [""]}
    can_replay = "<locals>" not in name and all(map(_is_plain, values.values()))
    if can_replay:
        flags["--arg"] = [
            *flags.get("--arg", []),
            *(f"{k}={json.dumps(v)}" for k, v in values.items()),
        ]
    # A body that is sent whole keeps the asserts that pytest has rewritten.
    is_sent = "<locals>" in name or not found.body.__closure__
    try:
        sent = _crossing.pack(function.__module__, found if is_sent else None, values)
    except _crossing.CannotCross as error:
        raise ValueError(f"{_check.shown_path(file)}:{found.line[1]}: {error}") from None
    reply = _server.ask(
        {
            "kind": "test",
            "subject": f"{_check.shown_path(file)}:{name}",
            "flags": flags,
            "load": {"sent": sent, "preload": _crossing.libraries()},
            "fixtures": _check.shown_path(fixtures),
            "can_replay": can_replay,
        }
    )
    if "error" in reply:
        raise ValueError(reply["error"])
    if reply["verdict"] != "pass":
        verdict = "failed" if reply["verdict"] == "fail" else "is inconclusive"
        raise AssertionError(f"the check {verdict}\n{reply['text']}")
    print(reply["text"], end="")


def given(**inputs: Input) -> Callable[[Callable[..., object]], Callable[..., None]]:
    """Makes a function a test that runs on every rank of a process group, with these inputs.

    Its other parameters are the caller's to give, as pytest does for fixtures. A call searches for
    a failing case. It raises AssertionError if there is one or the search is inconclusive, and
    ValueError for wrong usage.
    """
    caller = sys._getframe(1)
    line = caller.f_code.co_filename, caller.f_lineno

    def decorate(body: Callable[..., object]) -> Callable[..., None]:
        if hasattr(body, "_rankcheck_given"):
            raise TypeError("a test takes one @given, with all its inputs")
        found = Given(body, inputs, line)
        whole = inspect.signature(body)
        others = whole.replace(
            parameters=[p for p in whole.parameters.values() if p.name not in inputs]
        )

        @functools.wraps(body)
        def test(*args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            values = dict(others.bind(*args, **kwargs).arguments)
            for parameter in others.parameters.values():
                if parameter.kind is parameter.VAR_KEYWORD:
                    values.update(values.pop(parameter.name, {}))
            _run(test, found, values)

        vars(test).update(__signature__=others, _rankcheck_given=found)
        return test

    return decorate


def settings(
    *,
    args: Mapping[str, Any] | None = None,
    fix: Mapping[str, Any] | None = None,
    cases: int | None = None,
    max_world: int | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    group: Literal["sim", "gloo", "both"] | None = None,
    device: Literal["cpu", "cuda"] | None = None,
    backend: Literal["gloo", "nccl"] | None = None,
    writable: _check.Paths = (),
    in_place: bool = False,
    network: bool = False,
    require: str | Iterable[str] = (),
    strict: bool = False,
) -> Callable[[Test], Test]:
    """The options of `rankcheck.check`, for one test. It may stand above `given` or below."""
    options = {"cases": cases, "max-world": max_world, "seed": seed, "timeout": timeout}
    flags = _check.flags_for(
        {**options, "group": group, "device": device, "backend": backend}, args, fix
    )
    flags |= _check.access_flags(writable, in_place, network)
    flags |= _check.demand_flags(require, strict)

    def decorate(test: Test) -> Test:
        vars(test)["_rankcheck_settings"] = {**getattr(test, "_rankcheck_settings", {}), **flags}
        return test

    return decorate


def _observer() -> Observer:
    if observer is None:
        raise RuntimeError("this is only for the body of a test under @rankcheck.given")
    return observer


def same_as_one_process(
    value: object,
    joined: int | None = None,
    ordered: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Fails the test unless `value` is what this call gets on one rank with all of the data.

    Ranks that do not make the call are not compared. `joined` first joins the ranks' values along
    that dimension. Without `ordered`, rows may come in any order. With no tolerance given, it
    allows what rounding explains. Values are compared once the body has ended, so this never raises
    for a difference.
    """
    options = {"joined": joined, "ordered": bool(ordered), "rtol": rtol, "atol": atol}
    _observer().note("same_as_one_process", value, dict(options))


def same_on_all_ranks(value: object) -> None:
    """Fails the test if the ranks' values differ in any bit."""
    _observer().note("same_on_all_ranks", value, {})


def assume(condition: object) -> None:
    """Drops the case, on all ranks, unless `condition` is true. Dropping every case is no pass."""
    running = _observer()
    if not condition:
        running.drop()
