"""What the parts that work at the level of torch's operators have in common."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Operators(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or else its first use would import the compiler."""
        return False


def wraps_tensors(sort: Any) -> bool:
    """Such a subclass turns an operator into others, on the tensors that it holds.

    A fake tensor leaves that to a mode of torch's, which comes after ours.
    """
    is_fake = hasattr(sort, "_mode_key")
    return sort.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ and not is_fake


def tensors_in(values: Any) -> Iterator[torch.Tensor]:
    for value in values.values() if isinstance(values, dict) else values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, (list, tuple, dict)):
            yield from tensors_in(value)


def named_arguments(op: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """All of an operator's, by the names and with the defaults of its schema."""
    declared = op._schema.arguments
    named = {each.name: each.default_value for each in declared if each.has_default_value()}
    return {**named, **{each.name: x for each, x in zip(declared, args, strict=False)}, **kwargs}


def written_by(op: Any, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    named = named_arguments(op, args, kwargs)
    aliased = (each for each in op._schema.arguments if each.alias_info)
    return [*tensors_in([named.get(each.name) for each in aliased if each.alias_info.is_write])]
