"""Sound samplers and a loader, written as users write them."""

import random
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

from torch.utils.data import DataLoader, DistributedSampler


def share(dataset: Any, rank: int, world_size: int, seed: int) -> Any:
    return DistributedSampler(dataset, world_size, rank, seed=seed, drop_last=True)


class Balanced:
    """Each batch draws from the rank's share of every class in turn."""

    def __init__(
        self, labels: Any, batch_size: int, num_replicas: int, rank: int, seed: int
    ) -> None:
        classes: dict[Any, list[int]] = {}
        for sample, label in enumerate(labels if isinstance(labels, list) else labels.tolist()):
            classes.setdefault(label, []).append(sample)
        self.classes = list(classes.values())
        if batch_size < len(classes) or min(map(len, self.classes)) < num_replicas:
            raise ValueError("not every batch can hold every class")
        self.batch_size, self.world, self.rank = batch_size, num_replicas, rank
        self.seed, self.epoch = seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        most = max(map(len, self.classes)) // self.world
        return -(-most * len(self.classes) // self.batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        draw = random.Random(self.seed + self.epoch)
        shuffled = [draw.sample(each, len(each)) for each in self.classes]
        shares = [each[self.rank :: self.world][: len(each) // self.world] for each in shuffled]
        turns = cycle(map(cycle, shares))
        for _ in range(len(self)):
            yield [next(each) for each in islice(turns, self.batch_size)]


def loader(dataset: Any, batch_size: int, num_workers: int, seed: int, shuffle: bool) -> Any:
    sampler: Any = DistributedSampler(dataset, shuffle=shuffle, seed=seed)
    return DataLoader(dataset, batch_size, sampler=sampler, num_workers=num_workers)
