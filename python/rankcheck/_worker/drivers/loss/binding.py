"""Binds a loss: a function, a callable object, or a class whose instances are called."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ...base.channel import Message
from ...base.loading import LoadError
from ..binding import ALIASES, Binding, parameters_of
from .state import State

_OFFERS = {**ALIASES, "width": ("num_classes", "embedding_size", "embedding_dim", "feature_dim")}
_LABELS = ("labels", "targets", "label", "target")
_MAX_INPUTS = 6
_WRAPPER = "features, targets"


def _role(parameter: inspect.Parameter) -> str:
    return "labels" if parameter.name in _LABELS else "features"


class LossBinding:
    def __init__(self, subject: Any, arguments: Message) -> None:
        self._subject = subject
        self._state = State(subject)
        self._construct: Binding | None = None
        self._arguments = arguments
        called: Any = subject
        if isinstance(subject, type) and not issubclass(subject, torch.autograd.Function):
            method = "forward" if issubclass(subject, torch.nn.Module) else "__call__"
            if not any(method in vars(base) for base in subject.__mro__):
                raise LoadError(f"an instance of {subject.__name__} cannot be called")
            called = functools.partial(getattr(subject, method), None)
            called.__name__ = f"{subject.__name__}(...)"
            # An argument goes to whichever of the two names it, and else to the constructor.
            in_call = {parameter.name for parameter in parameters_of(called)}
            only_in_call = in_call - {parameter.name for parameter in parameters_of(subject)}
            self._arguments = {name: arguments[name] for name in arguments.keys() & in_call}
            rest = {name: arguments[name] for name in arguments.keys() - only_in_call}
            self._construct = Binding(subject, 0, _OFFERS, rest, _WRAPPER)
        inputs, misfits = self._inputs(called), self._misfits(called)
        defaults = self._construct.defaults if self._construct else []
        if len(inputs) not in misfits:
            defaults += Binding(called, len(inputs), _OFFERS, self._arguments, _WRAPPER).defaults
        self.description: Message = {"inputs": inputs, "misfits": misfits, "defaults": defaults}

    def _inputs(self, called: Any) -> list[str]:
        """Up to two features and the labels, as far as the leading parameters ask for them."""
        taken = {name for names in _OFFERS.values() for name in names} | set(self._arguments)
        roles: list[str] = []
        for parameter in parameters_of(called):
            role = _role(parameter)
            is_optional = parameter.default is not parameter.empty and role == "features"
            if (
                parameter.kind > parameter.POSITIONAL_OR_KEYWORD
                or parameter.name in taken
                or (is_optional and roles)
                or roles.count(role) == (2 if role == "features" else 1)
            ):
                break
            roles.append(role)
        return roles or ["features"]

    def _misfits(self, called: Any) -> dict[int, str]:
        """The contract may declare other inputs, so each number of them is tried."""
        misfits = {}
        for count in range(1, _MAX_INPUTS + 1):
            try:
                Binding(called, count, _OFFERS, self._arguments, _WRAPPER)
            except LoadError as error:
                misfits[count] = str(error)
        return misfits

    def fresh(
        self, inputs: int, offered: Message, group: Any
    ) -> tuple[Any, Callable[[Sequence[torch.Tensor]], Any]]:
        """The loss as it was before any call, and a way to call it."""

        def offers(binding: Binding) -> Message:
            return {**offered, "group": group} if "group" in binding.requires else offered

        self._state.restore()
        if self._construct:
            loss = self._construct((), offers(self._construct))
        else:
            try:
                loss = copy.deepcopy(self._subject)
            except Exception:  # State that is left in it shows as a loss that does not repeat.
                loss = self._subject
        binding = Binding(loss, inputs, _OFFERS, self._arguments, _WRAPPER)
        owner = loss.func if isinstance(loss, functools.partial) else loss
        return getattr(owner, "__self__", owner), lambda given: binding(given, offers(binding))
