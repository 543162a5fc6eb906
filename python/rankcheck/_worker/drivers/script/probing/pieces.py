"""A stretch of one of the rank's tensors that belongs to a whole weight, and its sketch.

A sketch is a few sums, with random signs, over the whole weight's positions. It is linear, so the
sketches of shards add up to that of the whole, and it nearly keeps lengths and angles.
"""

from __future__ import annotations

import functools
import random
from dataclasses import dataclass

import torch

from ....base import tensors
from ....base.channel import Message
from ..observers import digests

_SUMS = 127  # a prime, so that no column of a matrix falls into one of them

Positions = range | torch.Tensor  # in the flattened whole


@functools.lru_cache(16)
def _signs(count: int) -> torch.Tensor:
    bits = tensors.make(random.Random(0).randbytes(count), torch.uint8, [count]) & 1
    return bits.float() * 2 - 1


def compact(positions: torch.Tensor) -> Positions:
    positions = positions.flatten()
    if bool((positions.diff() == 1).all()):
        return range(int(positions[0]), int(positions[-1]) + 1)
    return positions.int()


@dataclass
class Piece:
    name: str
    size: int  # of the whole
    positions: Positions
    start: int = 0  # in the rank's tensor, flattened

    def sketch(self, tensor: torch.Tensor) -> torch.Tensor:
        values = tensor.detach().reshape(-1)[self.start : self.start + len(self.positions)]
        whole = torch.zeros(-(-self.size // _SUMS), _SUMS, dtype=torch.float32)
        if isinstance(self.positions, range):
            whole.view(-1)[self.positions.start : self.positions.stop] = values
        else:
            whole.view(-1)[self.positions.long()] = values.float()
        return whole.mul_(_signs(len(whole))[:, None]).sum(0)[: self.size].double()

    def describe(self) -> Message:
        is_range = isinstance(self.positions, range)
        region = digests.of_parts(self.positions) if is_range else digests.of_tensor(self.positions)  # type: ignore[arg-type]
        return {
            "name": self.name,
            "size": self.size,
            "count": len(self.positions),
            "region": region,
        }
