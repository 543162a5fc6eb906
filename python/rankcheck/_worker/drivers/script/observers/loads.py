"""Tells how much each load_state_dict has taken."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from ....base import table, where
from .. import events


def _prefix(longer: Iterable[str], shorter: Iterable[str]) -> str:
    """What stands before the shorter keys in most of the longer ones, if anything does."""
    known, keys = set(shorter), [each for each in longer if isinstance(each, str)]
    first = keys[0] if keys else ""
    prefixes = (first[: at + 1] for at, letter in enumerate(first) if letter == ".")
    return next(
        (
            prefix
            for prefix in prefixes
            if 2 * sum(key.removeprefix(prefix) in known for key in keys) > len(keys)
        ),
        "",
    )


def _load(call: Any, module: torch.nn.Module, state_dict: Any, *_: Any, **__: Any) -> None:
    result = call()
    first = next(torch.nn.Module.parameters(module), None)
    if first is None or not isinstance(state_dict, Mapping):
        return
    takes_none = len(result.unexpected_keys) >= len(state_dict)
    events.tell(
        "load",
        model=id(first),  # which a wrapper shares with what it wraps
        where=where.here(),
        extra=_prefix(result.unexpected_keys, result.missing_keys) if takes_none else "",
        lacking=_prefix(result.missing_keys, result.unexpected_keys) if takes_none else "",
    )


def observe_loads() -> None:
    events.observe("torch.nn.Module.load_state_dict", _load, table.SAVES)
