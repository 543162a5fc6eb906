"""The sampler that a subject gets if it wraps one."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import ClassVar

from torch.utils.data import BatchSampler, Sampler


class Inner(Sampler[int]):
    """Yields the whole dataset, in an order that follows its epoch."""

    # The epoch at which any instance last ran. A subject may well have copied the one it was given.
    last_epoch: ClassVar[int | None] = None

    def __init__(self, size: int, shuffle: bool, epoch: int) -> None:
        self.data_source = self.dataset = range(size)
        self.shuffle, self.epoch = shuffle, epoch

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.dataset)

    def __iter__(self) -> Iterator[int]:
        Inner.last_epoch = self.epoch
        order = list(self.dataset)
        if self.shuffle:
            random.Random(self.epoch).shuffle(order)
        return iter(order)


class InnerBatches(BatchSampler):
    sampler: Inner

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)
