"""Code that others have written for CUDA: operators in Python, and sources for a compiler."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import torch

from ...base import node, patches, table
from .. import mixing, mode
from . import rows

_kernels: dict[str, dict[str, Any]] = {}  # for each operator, by dispatch key


def _choose(name: str, /, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():
        device = mixing.leading_device(args, kwargs)
    device = node.thread.in_call if device is None else device
    key = "CPU" if device == node.CPU else "CUDA"
    if (kernel := _kernels[name].get(key)) is None and key == "CPU":
        raise NotImplementedError(f"Could not run '{name}' with tensors on the CPU")
    kernel = kernel or _kernels[name]["CPU"]  # Its kernel for CUDA may be a compiled one.
    with mode.resumed():
        return kernel(*args, **kwargs)


def _implement(real: Any, library: Any, op: Any, fn: Any, *args: Any, **kwargs: Any) -> Any:
    """A kernel for CUDA that is written in Python runs here as well as any other Python."""
    key = (args[0] if args else kwargs.get("dispatch_key")) or library.dispatch_key
    if key not in ("CPU", "CUDA") or library.ns == "aten" or not isinstance(op, str):
        return real(library, op, fn, *args, **kwargs)
    name = op if "::" in op else f"{library.ns}::{op}"
    if f"{library.ns}/{op.rpartition('::')[2]}/CPU" not in library._op_impls:
        _kernels[name] = {}
        real(library, op, functools.partial(_choose, name), "CPU", *args[1:])
    _kernels[name][key] = fn
    return real(library, op, fn, *args, **kwargs) if key == "CUDA" else None


def _build(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What is built for CUDA could not run, and would take minutes to build."""
    given = inspect.signature(real).bind(*args, **kwargs).arguments
    sources = given.get("sources", [])
    sources = [sources] if isinstance(sources, str) else sources
    is_for_cuda = given.get("with_cuda") or given.get("cuda_sources")
    if is_for_cuda or any(str(each).endswith((".cu", ".cuh")) for each in sources):
        return rows.Absent(given["name"])
    return real(*args, **kwargs)


def install() -> None:
    patches.wrap("torch.library.Library.impl", _implement)
    for name in ("load", "load_inline"):
        patches.wrap(f"{table.EXTENSIONS}.{name}", _build)
