"""What the parts that work at the level of torch's operators have in common."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..base import node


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


def runs_on_cpu(op: Any) -> bool:
    keys = ("CPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key) for key in keys)


@functools.cache
def library(namespace: str) -> Any:
    """Its kernels last as long as it does."""
    return torch.library.Library(namespace, "IMPL")


def require_gpu(op: Any, args: Any) -> None:
    """For a kernel that we have put on the CPU in the place of a GPU's."""
    if {*map(node.device_in_call, tensors_in(args))} == {node.CPU}:
        raise NotImplementedError(f"Could not run '{op.name()}' with tensors on the CPU")


def _run_cuda_kernel(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    require_gpu(op, args)
    return op.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA), *args, **kwargs)


def adopt_cuda_kernels(func: Any) -> None:
    """One that is written in Python runs here as well as any other Python."""
    is_packet = isinstance(func, torch._ops.OpOverloadPacket)
    for op in [getattr(func, each) for each in func.overloads()] if is_packet else [func]:
        is_pythons = f"{op.name().replace('::', '/')}/CUDA" in torch.library._impls
        if is_pythons and hasattr(op, "redispatch") and not runs_on_cpu(op):
            library(op.namespace).impl(op, functools.partial(_run_cuda_kernel, op), "CPU")
