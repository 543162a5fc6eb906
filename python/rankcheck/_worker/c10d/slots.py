"""Memory that is shared with the hub, for calls too large for a message (harness/sim/slots.h)."""

from __future__ import annotations

import collections
import ctypes
import mmap
import os
from collections.abc import Sequence

import torch

from ..base import tensors
from ..base.channel import Message

LEAST_BYTES = 1 << 18
_CLOSE_ON_EXEC = 1

_free: dict[int, list[Slot]] = collections.defaultdict(list)


class Slot:
    """Its size is a power of two, so that it fits many calls. Unused pages cost nothing."""

    def __init__(self, size: int) -> None:
        # Conda's Python has no os.memfd_create.
        descriptor = ctypes.CDLL(None).memfd_create(b"rankcheck", _CLOSE_ON_EXEC)
        os.ftruncate(descriptor, size)
        self._path = f"/proc/{os.getpid()}/fd/{descriptor}"
        self._map = mmap.mmap(descriptor, size)
        self._address = ctypes.addressof(ctypes.c_char.from_buffer(self._map))
        self._room = 0  # where the outputs start

    def fill(
        self, call: Message, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]
    ) -> None:
        start = 0
        for described, tensor in zip(call["in"], inputs, strict=True):
            size = tensors.read_into(tensor, self._address + start)
            described["part"] = self._path, start, size
            start += size
        self._room = start
        call["room"] = self._path, start, sum(map(tensors.size_in_bytes, outputs))
        if call["op"] == "recv":  # A short message leaves the rest as it was.
            tensors.read_into(outputs[0], self._address + start)

    def empty(self, outputs: Sequence[torch.Tensor], length: int, keeps_rest: bool) -> None:
        address = self._address + self._room
        if not keeps_rest:
            ctypes.memset(address + length, 0xFF, sum(map(tensors.size_in_bytes, outputs)) - length)
        for tensor in outputs:
            start, address = address, address + tensors.size_in_bytes(tensor)
            tensors.write(tensor, tensors.MEMORY[start:address])

    def release(self) -> None:
        _free[len(self._map)].append(self)


def take(buffers: Sequence[torch.Tensor]) -> Slot | None:
    """None if they are small enough for a message."""
    size = sum(map(tensors.size_in_bytes, buffers))
    if size < LEAST_BYTES:
        return None
    size = 1 << (size - 1).bit_length()
    try:
        return _free[size].pop()
    except IndexError:
        return Slot(size)
