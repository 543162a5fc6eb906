"""What a simulated call does to its tensors, apart from sending them."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import torch

from ..base import tensors
from . import slots

Tensors = Sequence[torch.Tensor]


def _unfilled(tensor: torch.Tensor) -> bytes:
    """All ones is NaN or -1."""
    return (b"\x01" if tensor.dtype is torch.bool else b"\xff") * tensors.size_in_bytes(tensor)


def poison(tensor: torch.Tensor) -> None:
    if tensor.is_contiguous() and tensor.dtype is not torch.bool:
        ctypes.memset(tensor.data_ptr(), 0xFF, tensors.size_in_bytes(tensor))
    else:
        tensors.write(tensor, _unfilled(tensor))


def fill(outputs: Tensors, data: bytes, before: Sequence[bytes] = ()) -> None:
    start = 0
    for index, tensor in enumerate(outputs):
        end = start + tensors.size_in_bytes(tensor)
        if end == start:
            continue
        part = data[start:end]
        if len(data) < end:
            part += (before[index] if before else _unfilled(tensor))[len(part) :]
        tensors.write(tensor, part)
        start = end


def contents(buffers: Tensors) -> list[bytes]:
    """Of a large tensor, only a sample."""

    def sample(tensor: torch.Tensor) -> torch.Tensor:
        step = 64 * tensors.size_in_bytes(tensor) // slots.LEAST_BYTES
        return tensor.detach().reshape(-1)[:: step | 1] if step > 64 else tensor

    # Sharded training frees a tensor's memory and keeps the tensor.
    return [
        tensors.read(sample(each)) if each.untyped_storage().nbytes() else b"" for each in buffers
    ]
