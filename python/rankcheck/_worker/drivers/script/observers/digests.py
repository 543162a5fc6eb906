"""Short numbers that stand for a tensor's bits."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from ....base import tensors

# A large tensor is first folded into this many sums of 64-bit words, which runs at the speed of
# memory. Two that differ then meet only if their differences cancel in every one of the sums.
_SUMS = 1021


def of_bytes(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=6).digest(), "little")


def of_tensor(tensor: torch.Tensor | None) -> int | None:
    """Call it with torch's function modes off."""
    if tensor is None:
        return None
    tensor = getattr(tensor, "_local_tensor", tensor)
    if tensor.is_sparse:
        tensor = tensor.to_dense()
    is_plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    if not (
        is_plain
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and tensor.untyped_storage().nbytes()
    ):
        return None
    rows = tensors.size_in_bytes(tensor) // (8 * _SUMS)
    if rows < 2:
        return of_bytes(tensors.read(tensor))
    data = tensor.detach().reshape(-1).contiguous().view(torch.uint8)
    if data.storage_offset() % 8:
        data = data.clone()
    words, rest = data[: 8 * _SUMS * rows], data[8 * _SUMS * rows :]
    sums = words.view(torch.int64).view(rows, _SUMS).sum(0)
    return of_bytes(tensors.read(sums) + tensors.read(rest))


def _leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    if isinstance(value, (torch.Tensor, str)):
        yield value
    elif depth < 4 and isinstance(value, (Mapping, list, tuple)):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(part, depth + 1)


def of_batch(batch: Any) -> int | None:
    """Of the data in it. Activations are none, and a row that is only repeated counts once."""
    parts: list[object] = []
    with torch._C.DisableTorchFunction():
        for leaf in _leaves(batch):
            if isinstance(leaf, str):
                parts.append(leaf)
            elif (
                leaf.grad_fn is None
                and type(leaf) is torch.Tensor
                and leaf.layout is torch.strided
                and not leaf.is_nested
            ):
                repeats = leaf.dim() and leaf.is_cpu and torch.equal(leaf, leaf[:1].expand_as(leaf))
                parts.append(of_tensor(leaf[:1] if repeats else leaf))
    return of_bytes(ascii(parts).encode()) if parts else None
