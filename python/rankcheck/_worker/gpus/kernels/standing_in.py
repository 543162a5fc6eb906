"""What all stand-ins have in common: the report names them, and their errors blame nobody."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from ...base import node
from .. import autocast, limits
from ..operators import library, named_arguments, require_gpu, runs_on_cpu

Function = Callable[..., Any]


@contextlib.contextmanager
def standing_in(name: str) -> Iterator[None]:
    limits.note_stand_in(name)
    try:
        yield
    except Exception as error:
        if not isinstance(error, node.DeviceError) and not hasattr(error, "is_noted"):
            cause = str(error).partition("\n")[0][:200]
            limits.note_obstacle(f"{name}, whose stand-in raised {type(error).__name__}: {cause}")
            limits.noted(error)
        raise


def _run(op: Any, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    name = op.name().removeprefix("aten::")
    with torch._C.DisableTorchFunction(), autocast.without():
        require_gpu(op, args)
        named = named_arguments(op, args, kwargs)
        out = named.pop("out") if name.endswith("_out") else None
        with standing_in(name):
            result = function(**named)
            return result if out is None else out.resize_as_(result).copy_(result)


def register(kernels: Mapping[str, Function]) -> None:
    """For those of these operators that this torch has, and has no kernel for on the CPU.

    A kernel gets its arguments by the names that this torch gives them. Autograd has formulas for
    the operators, which lead to other operators that are registered here.
    """
    for name, function in kernels.items():
        packet, _, overload = name.partition(".")
        op = getattr(getattr(torch.ops.aten, packet, None), overload or "default", None)
        if op is not None and not runs_on_cpu(op):
            library("aten").impl(op, functools.partial(_run, op, function), "CPU")
