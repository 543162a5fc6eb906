"""Tells of each file in which the rank has saved weights, in whatever format."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import torch

from ....base import tensors
from .. import events
from . import digests

_MOST_WEIGHTS = 4
_SAMPLE_ITEMS = 8
_BLOCK = 1 << 24
_HALVES = (torch.float16, torch.bfloat16)


class Saves:
    def __init__(self, weights: Callable[[], list[torch.Tensor]]) -> None:
        self._weights = weights

    def _samples(self) -> list[bytes]:
        """The first few numbers of the largest weights, also as they would be in half precision."""
        with digests.unseen():
            found = (each for each in map(digests.readable, self._weights()) if each is not None)
            largest = sorted(found, key=lambda each: -each.numel())[:_MOST_WEIGHTS]
            starts = [each.detach().flatten()[:_SAMPLE_ITEMS] for each in largest]
            samples = [tensors.read(x.to(dtype)) for x in starts for dtype in (x.dtype, *_HALVES)]
        return [each for each in samples if len(set(each)) >= 6]

    def consider(self, path: str) -> None:
        if not (samples := self._samples()):
            return
        # It is not mapped, since that would crash this rank if another cut the file short.
        with contextlib.suppress(OSError), open(path, "rb") as file:
            rest = b""
            while block := file.read(_BLOCK):
                data = rest + block
                if any(sample in data for sample in samples):
                    return events.tell("save")
                rest = data[-max(map(len, samples)) :]
