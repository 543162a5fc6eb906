"""Tensors to and from raw bytes, quickly and unseen by autograd."""

from __future__ import annotations

import ctypes
import operator
import sys
from collections.abc import Callable, Sequence

import torch

from .channel import Message

_CPU = torch.device("cpu")
_NAMES = {d: str(d)[6:] for d in vars(torch).values() if isinstance(d, torch.dtype)}
DTYPES = {name: dtype for dtype, name in _NAMES.items()}
_REAL_NAMES = {dtype: name for dtype, name in _NAMES.items() if not dtype.is_complex}

# All of memory, by address. A slice of it is several times as quick as a call through ctypes.
MEMORY = memoryview((ctypes.c_char * sys.maxsize).from_address(0)).cast("B")


# Torch 2.0 lacks the quicker `nbytes`.
size_in_bytes: Callable[[torch.Tensor], int] = (
    operator.attrgetter("nbytes")
    if hasattr(torch.Tensor, "nbytes")
    else lambda tensor: tensor.numel() * tensor.element_size()
)


def _span(tensor: torch.Tensor) -> memoryview:
    """The memory of a contiguous tensor on the CPU, which must outlive it."""
    start = tensor.data_ptr()
    return MEMORY[start : start + size_in_bytes(tensor)]


def _in_order(tensor: torch.Tensor) -> torch.Tensor:
    if not (tensor.is_contiguous() and tensor.is_cpu) or tensor.is_neg():
        return tensor.detach().cpu().resolve_neg().contiguous()
    return tensor


def read(tensor: torch.Tensor) -> bytes:
    tensor = _in_order(tensor)
    return _span(tensor).tobytes()


def read_into(tensor: torch.Tensor, address: int) -> int:
    """Returns the number of bytes."""
    tensor = _in_order(tensor)
    MEMORY[address : address + size_in_bytes(tensor)] = _span(tensor)
    return size_in_bytes(tensor)


def make(
    data: bytes, dtype: torch.dtype, shape: Sequence[int], device: torch.device = _CPU
) -> torch.Tensor:
    tensor = torch.empty(shape, dtype=dtype, device=_CPU)
    _span(tensor)[:] = data
    return tensor if device == _CPU else tensor.to(device)


def write(tensor: torch.Tensor, data: bytes | memoryview) -> None:
    """`tensor` is on the CPU, and `data` has its size."""
    if tensor.is_contiguous():
        _span(tensor)[:] = data
        return
    source = torch.empty(tensor.shape, dtype=tensor.dtype, device=_CPU)
    write(source, data)
    target = tensor.data
    for dim, stride in enumerate(tensor.stride()):
        if stride == 0:
            source, target = source.narrow(dim, 0, 1), target.narrow(dim, 0, 1)
    target.copy_(source)


def describe_plain(buffers: Sequence[torch.Tensor]) -> list[Message] | None:
    """Without values. None unless all are of the commonest sort, which needs no staging."""
    described = []
    for each in buffers:
        if not (type(each) is torch.Tensor and each.is_cpu and each.layout is torch.strided):
            return None
        if not ((dtype := _REAL_NAMES.get(each.dtype)) and each.is_contiguous()):
            return None
        described.append({"dtype": dtype, "shape": tuple(each.shape)})
    return described


def describe(tensor: torch.Tensor, values: bool = True) -> Message:
    described: Message = {"dtype": _NAMES[tensor.dtype], "shape": tuple(tensor.shape)}
    if values:
        described["bytes"] = read(tensor)
    if not tensor.is_contiguous():
        described["stride"] = tensor.stride()
    return described
