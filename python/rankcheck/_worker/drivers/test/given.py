"""Finds a test under `rankcheck.given`, and the values of its other parameters."""

from __future__ import annotations

import base64
import inspect
import json
import pickle
import sys
from typing import Any

from ...base import where
from ...base.channel import Message
from ...base.loading import LoadError, import_module, load, suggest


def as_json(value: Any) -> Any:
    """Whatever JSON cannot hold goes as its repr, for the harness to refuse."""
    text = json.dumps(
        value, default=lambda each: each.item() if hasattr(each, "item") else repr(each)
    )
    return json.loads(text, parse_constant=str)


def _line(line: tuple[str, int]) -> str:
    return f"{where.shown(line[0])}:{line[1]}"


def _unpickled(what: str, text: str) -> Any:
    try:
        return pickle.loads(base64.b64decode(text))
    except Exception as error:
        raise LoadError(
            f"{what} cannot cross to the ranks, which cannot unpickle it: {error}"
        ) from None


class Test:
    def __init__(self, name: str, arguments: Message, sent: Message | None) -> None:
        """`sent` comes from rankcheck._crossing, if the test was called in another process."""
        module_name, _, path = name.rpartition(":")
        found: Any = None
        self._arguments = dict(arguments)
        self._sent: dict[str, str] = dict(sent["values"]) if sent else {}
        self._owner: Any = None
        self.settings: Message = {}
        if sent:
            module = sys.modules[sent["module"]] = import_module(module_name)
            where.own(module.__file__)
            found = _unpickled("the test", sent["given"])
        if found is None:
            test = load(name, module if sent else None)
            if not hasattr(test, "_rankcheck_given"):
                raise LoadError(f"{path} is no test: it lacks @rankcheck.given(...)")
            found, self.settings = test._rankcheck_given, getattr(test, "_rankcheck_settings", {})
            if "." in path and "self" in inspect.signature(found.body).parameters and not sent:
                self._owner = load(name.rpartition(".")[0], sys.modules[test.__module__])
        for pair in self.settings.get("--arg", ()):
            self._arguments.setdefault(pair.partition("=")[0], json.loads(pair.partition("=")[2]))
        self.body, self.inputs, self._where = found.body, found.inputs, _line(found.line)
        self.home = sys.modules[type(found).__module__]
        self._require_fit()

    def others(self) -> dict[str, Any]:
        """Fresh copies, so that no run sees what another has done to them."""
        sent = {name: _unpickled(f"'{name}'", text) for name, text in self._sent.items()}
        return {
            **as_json(self._arguments),
            **sent,
            **({"self": self._owner()} if self._owner else {}),
        }

    def declarations(self) -> list[Message]:
        return [
            {**as_json(each.terms), "name": name, "where": _line(each.line)}
            for name, each in self.inputs.items()
        ]

    def _require_fit(self) -> None:
        function = inspect.unwrap(self.body)
        lazy = (
            inspect.iscoroutinefunction,
            inspect.isgeneratorfunction,
            inspect.isasyncgenfunction,
        )
        if any(test(function) for test in lazy):
            raise LoadError(
                f"{self._where}: a test must not be async or yield, since it would never run"
            )
        for name, each in self.inputs.items():
            if not hasattr(each, "terms"):
                raise LoadError(
                    f"{self._where}: '{name}' is a {type(each).__name__}, and no input such as "
                    "rankcheck.rows() or rankcheck.integers(1, 4)"
                )
        parameters = inspect.signature(self.body).parameters
        given = [*self.inputs, *self.others()]
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        for name in given:
            if name not in parameters and not takes_any:
                raise LoadError(
                    f"{self._where}: the test has no parameter '{name}'{suggest(name, parameters)}"
                )
            if given.count(name) > 1:
                raise LoadError(f"{self._where}: '{name}' is an input; --fix pins one")
        for name, each in parameters.items():
            is_needed = each.default is each.empty and each.kind not in (
                each.VAR_KEYWORD,
                each.VAR_POSITIONAL,
            )
            if is_needed and name not in given:
                raise LoadError(
                    f"{self._where}: the parameter '{name}' has no input. Add it to @given, "
                    f"give it with --arg {name}=JSON, or run the test under pytest for a fixture"
                )
