"""The inputs that a test declares. The command alone judges a declaration, when the test is run."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import torch

Size = int | str  # a number, or the name of an integer input


@dataclass(frozen=True)
class Input:
    terms: dict[str, Any]  # as properties/test/inputs.cc reads them
    line: tuple[str, int]
    choices: tuple[object, ...] = ()


def _declare(sort: str, choices: tuple[object, ...] = (), /, **terms: object) -> Input:
    caller = sys._getframe(2)
    return Input({"sort": sort, **terms}, (caller.f_code.co_filename, caller.f_lineno), choices)


def _tensor_terms(shape: Sequence[Any], dtype: object) -> dict[str, Any]:
    if len(shape) == 1 and isinstance(shape[0], (tuple, list)):
        shape = shape[0]
    return {"shape": list(shape), "dtype": str(dtype or "float64").removeprefix("torch.")}


def rows(
    *shape: Size,
    dtype: "torch.dtype | None" = None,
    low: float | None = None,
    high: float | None = None,
    per_rank: Literal["any", "nonempty", "equal"] = "any",
) -> Input:
    """This rank's rows of a batch, each of this shape; by default of float64, from -10 to 10.

    All the `rows` of a test share their counts, and the whole batch has at least one row.
    """
    return _declare("rows", **_tensor_terms(shape, dtype), low=low, high=high, per_rank=per_rank)


def tensors(
    *shape: Size,
    dtype: "torch.dtype | None" = None,
    low: float | None = None,
    high: float | None = None,
    split: int | None = None,
) -> Input:
    """One tensor of this shape on every rank, or each rank's equal piece of it along `split`."""
    return _declare("tensors", **_tensor_terms(shape, dtype), low=low, high=high, split=split)


def integers(low: int, high: int, multiple_of: int | Literal["world"] | None = None) -> Input:
    """One on every rank, from `low` to `high` inclusive. "world" is the case's world size."""
    return _declare("integers", low=low, high=high, multiple_of=multiple_of)


def floats(low: float, high: float) -> Input:
    """One on every rank, from `low` to `high` inclusive."""
    return _declare("floats", low=low, high=high)


def booleans() -> Input:
    """One on every rank."""
    return _declare("booleans")


def _code(value: object) -> str:
    name = getattr(value, "__qualname__", None)
    return name if isinstance(name, str) else re.sub(r" at 0x[0-9a-f]+>", ">", repr(value))


def _name(value: object) -> str:
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return value if isinstance(value, str) else _code(value)


def sampled_from(values: Iterable[object]) -> Input:
    """The same one of these on every rank. They may be any objects, but must have an order."""
    # Each rank would go through a set in its own order.
    all = tuple(sorted(values, key=_code) if isinstance(values, (set, frozenset)) else values)
    return _declare("sampled_from", all, choices=[*map(_name, all)], codes=[*map(_code, all)])
