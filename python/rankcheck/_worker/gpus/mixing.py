"""A call whose tensors are on several devices.

Whether that is allowed shows only at the level of operators, where sizes have become numbers and
composite functions have been taken apart. Such calls are rare, so only they are followed there.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from ..base import node
from ..base.node import CPU
from ..c10d import calls
from . import places
from .operators import Operators, named_arguments, tensors_in, wraps_tensors, written_by

# Their first tensor's device is their own, and they fetch the others or only look at them.
_FETCHING = """copy_ _foreach_copy_ new new_tensor _pack_padded_sequence _pad_packed_sequence lstm
gru rnn_tanh rnn_relu ctc_loss _ctc_loss tensor_split expand_as view_as reshape_as resize_as_ set_
fill_ fill is_set_to broadcast_tensors split_with_sizes_copy _nested_view_from_buffer"""
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")


def is_operator(func: Any) -> bool:
    return isinstance(func, (torch._ops.OpOverload, torch._ops.OpOverloadPacket))


def is_foreign(func: Any) -> bool:
    """Whether it is an operator that is not one of torch's basic ones."""
    return is_operator(func) and str(func).partition(".")[0] not in ("aten", "prim", "profiler")


def name_of(func: Any) -> str:
    """Without an operator's overload."""
    return str(getattr(func, "__name__", "")).partition(".")[0]


def leading_device(*given: Any) -> int | None:
    """The first GPU of the tensors, or else the CPU. None if that would be a guess."""
    tensors = [*tensors_in(given)]
    gpu = next((each for each in map(places.known, tensors) if each not in (None, CPU)), None)
    return CPU if gpu is None and {*map(places.shown, tensors)} == {CPU} else gpu


def _require_one_device(name: str, tensors: list[Tensor], written: list[Tensor]) -> None:
    """A number on the CPU may be read anywhere."""
    devices = dict.fromkeys(
        device
        for each in tensors
        if (device := node.device_of(each)) is not None
        and (device != CPU or each.dim() > 0 or any(each is other for other in written))
    )
    if len(devices) > 1:
        error = RuntimeError if CPU in devices else node.DeviceError
        found = " and ".join(map(node.name_of, devices))
        raise error(f"Expected all tensors to be on the same device, but {name} got {found}")


def _check(op: Any, args: Any, kwargs: dict[str, Any]) -> None:
    name, tensors = name_of(op), [*tensors_in((args, kwargs))]
    if name in _FETCHING.split() or is_foreign(op) or not isinstance(op, torch._ops.OpOverload):
        return
    written = written_by(op, args, kwargs)
    if name in _INDEXING:  # Indices may also be on the CPU.
        named = named_arguments(op, args, kwargs)
        indices = [each for each in tensors_in(named["indices"]) if node.device_of(each) != CPU]
        values = [each for each in tensors_in([named.get("values")]) if each.numel() > 1]
        _require_one_device(name, [args[0], *indices, *values], [args[0]])
    elif name.startswith("_foreach"):
        lists = [each for each in args if isinstance(each, list) and torch.is_tensor(each[0])]
        for row in zip(*(each for each in lists if len(each) == len(lists[0])), strict=True):
            _require_one_device(name, list(row), written)
    else:
        rate = named_arguments(op, args, kwargs).get("lr")  # A fused optimizer reads it anywhere.
        _require_one_device(name, [each for each in tensors if each is not rate], written)


class _Checking(Operators):
    def __init__(self, func: Any) -> None:
        super().__init__()
        # To set by a mask, torch first fetches the mask, which here is no operator.
        self._unchecked = "masked_fill_" if name_of(func) == "__setitem__" else ""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(map(wraps_tensors, types)):
            return NotImplemented
        if name_of(op) != self._unchecked:
            _check(op, args, kwargs or {})
        return _placed(op, *args, **(kwargs or {}))


def _placed(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = op(*args, **kwargs)
    devices = [*map(node.device_of, tensors_in((args, kwargs)))]
    if name_of(op) == "_local_scalar_dense" and devices[0] != CPU:
        calls.wait_for_stream()
    if name_of(op).startswith("_foreach") and isinstance(result, list):
        for each, source in zip(result, args[0], strict=False):
            places.settle(each, places.shown(source))
    elif None not in devices and (device := leading_device(args, kwargs)) is not None:
        places.settle(result, device)
    return result


def _followed(func: Any, /, *args: Any, **kwargs: Any) -> Any:
    with _Checking(func):
        return func(*args, **kwargs)


def prepare(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[int | None, Any]:
    """The call's device, and what to call in place of `func`."""
    name, tensors = name_of(func), [*tensors_in((args, kwargs))]
    if name in _FETCHING.split():
        is_blocking = not (kwargs.get("non_blocking") or (name == "copy_" and any(args[2:])))
        if name == "copy_" and is_blocking and CPU in map(places.known, tensors):
            calls.wait_for_stream()
        return places.known(tensors[0]), func
    device = leading_device(tensors)
    is_mixed = len({*map(places.known, tensors)} - {None}) > 1
    if not is_mixed or is_foreign(func) or any(wraps_tensors(type(each)) for each in tensors):
        return device, func
    return device, functools.partial(_followed, func)
