"""Matches what the harness can offer to a subject's parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ..base.loading import LoadError, suggest
from .signatures import constructor_parameters

# What the harness offers, and the names that libraries give it.
ALIASES = {
    "world": ("world_size", "num_replicas", "num_processes", "world"),
    "rank": ("rank", "process_index"),
    "group": ("group", "process_group", "pg"),
}

_EMPTY = inspect.Parameter.empty


def _callable_and_parameters(
    subject: Any,
) -> tuple[Callable[..., Any], list[inspect.Parameter], bool]:
    """The last is true if everything must be passed by position."""
    owner = subject if isinstance(subject, type) else getattr(subject, "__self__", None)
    is_apply = subject is owner or getattr(subject, "__name__", "") == "apply"
    if is_apply and isinstance(owner, type) and issubclass(owner, torch.autograd.Function):
        parameters = list(inspect.signature(owner.forward).parameters.values())
        usual = getattr(torch.autograd.Function, "setup_context", None)
        takes_context = getattr(owner, "setup_context", None) is usual
        return owner.apply, parameters[1:] if takes_context else parameters, True
    if isinstance(subject, type) and (inherited := constructor_parameters(subject)):
        return subject, inherited, False
    try:
        signed = subject.forward if isinstance(subject, torch.nn.Module) else subject
        return subject, list(inspect.signature(signed).parameters.values()), False
    except (TypeError, ValueError):  # a compiled function with no signature
        return subject, [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)], False


def parameters_of(subject: Any) -> list[inspect.Parameter]:
    return _callable_and_parameters(subject)[1]


class Binding:
    """Calls a subject with `positional` leading arguments, and the rest by name.

    `aliases` maps each thing on offer to the parameter names that get it. `arguments` are the
    user's own, and win. `wrapper` is the signature to suggest when the subject does not fit.
    """

    def __init__(
        self,
        subject: Any,
        positional: int,
        aliases: Mapping[str, Sequence[str]],
        arguments: Mapping[str, Any],
        wrapper: str,
    ) -> None:
        self._call, parameters, self._by_position = _callable_and_parameters(subject)
        self._wrapper = wrapper
        self._name = getattr(subject, "__name__", "subject")
        self._arguments = dict(arguments)
        leading = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][:positional]
        if len(leading) < positional and all(p.kind != p.VAR_POSITIONAL for p in parameters):
            raise self.misfit(f"it must take {positional} argument(s) by position")
        variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        self._named = [p for p in parameters[len(leading) :] if p.kind not in variadic]
        self._by_position |= any(p.kind == p.POSITIONAL_ONLY for p in self._named)
        names = [p.name for p in self._named]
        if all(p.kind != p.VAR_KEYWORD for p in parameters):
            for name in arguments:
                if name not in names:
                    raise LoadError(f"it has no parameter '{name}' for --arg{suggest(name, names)}")
        offers = {alias: offer for offer, known in aliases.items() for alias in known}
        self._offers = {n: offers[n] for n in names if n in offers and n not in arguments}
        required = [p.name for p in self._named if p.default is _EMPTY]
        for name in required:
            if name not in self._offers and name not in arguments:
                raise self.misfit(
                    f"rankcheck has no value for its parameter '{name}'"
                    f"{suggest(name, offers) or '.'} "
                    f"Give one with --arg {name}=JSON"
                )
        self.takes = sorted(set(self._offers.values()))
        self.defaults = [n for n in names if n not in self._offers and n not in arguments]
        self.requires = {offer for name, offer in self._offers.items() if name in required}

    def misfit(self, cause: str) -> LoadError:
        return LoadError(
            f"{cause}; or check a wrapper, such as\n\n"
            f"    def subject({self._wrapper}):\n        return {self._name}(...)\n"
        )

    def parameter(self, offer: str) -> inspect.Parameter | None:
        return next((p for p in self._named if self._offers.get(p.name) == offer), None)

    def __call__(self, leading: Sequence[Any], offered: Mapping[str, Any]) -> Any:
        """What is not in `offered` keeps the subject's default."""
        named = {name: offered[offer] for name, offer in self._offers.items() if offer in offered}
        named.update(self._arguments)
        if not self._by_position:
            return self._call(*leading, **named)
        slots = [p for p in self._named if p.kind != p.KEYWORD_ONLY]
        while slots and slots[-1].name not in named:
            slots.pop()
        values = [named.pop(p.name, p.default) for p in slots]
        return self._call(*leading, *values, **named)
