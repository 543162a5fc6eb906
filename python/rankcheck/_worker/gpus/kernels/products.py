"""Matrix products into a wider dtype, and the few functions that take more dtypes on a GPU."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from .. import mode


def _wider(product: Callable[..., Any], /, out_dtype: torch.dtype, **given: Any) -> Any:
    matrices = [each.float() for each in given.values() if torch.is_tensor(each)]
    factors = {name: given[name] for name in ("alpha", "beta") if name in given}
    return product(*matrices, **factors).to(out_dtype)


def _histogram(func: Any, args: mode.Args, kwargs: mode.Named) -> Any:
    if not args or args[0].is_floating_point():
        return mode.compute(func, args, kwargs)
    with mode.resumed():
        return func(args[0].double(), *args[1:], **kwargs).to(args[0].dtype)


OPERATORS: dict[str, Callable[..., Any]] = {
    f"{name}.{overload}": functools.partial(_wider, getattr(torch, name))
    for name in ("mm", "bmm", "addmm", "baddbmm")
    for overload in ("dtype", "dtype_out")
}


def install() -> None:
    histc = torch.ops.aten.histc
    for func in torch.histc, torch.Tensor.histc, histc, histc.default:
        mode.handlers[func] = _histogram
