"""Sound stratified batch samplers of several designs. Each must pass."""

import random
from collections.abc import Hashable, Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch.distributed as dist


class RoundRobin:
    """Draws from the groups' shards in turn. The faulty samplers each change one step."""

    def __init__(
        self,
        labels: Any,
        batch_size: int,
        num_replicas: int,
        rank: int,
        strategy: str = "oversample",
        seed: int = 0,
    ) -> None:
        self.batch_size, self.world, self.rank = batch_size, num_replicas, rank
        self.strategy, self.seed, self.epoch = strategy, seed, 0
        self.groups = self.group(labels)
        self.refuse_impossible()

    def group(self, labels: Any) -> list[list[int]]:
        groups: dict[Hashable, list[int]] = {}
        for sample, label in enumerate(labels if isinstance(labels, list) else labels.tolist()):
            groups.setdefault(label, []).append(sample)
        return list(groups.values())

    def refuse_impossible(self) -> None:
        if self.batch_size < len(self.groups) or min(map(len, self.groups)) < self.world:
            raise ValueError("not every batch can hold every group")

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def generator(self) -> random.Random:
        return random.Random(self.seed + self.epoch)

    def shards(self) -> list[list[int]]:
        generator = self.generator()
        shuffled = [generator.sample(group, len(group)) for group in self.groups]
        return [group[self.rank :: self.world][: len(group) // self.world] for group in shuffled]

    def __len__(self) -> int:
        sizes = [len(group) // self.world for group in self.groups]
        if self.strategy == "oversample":
            return -(-max(sizes) * len(sizes) // self.batch_size)
        return max(1, min(sizes) * len(sizes) // self.batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        turns = cycle([cycle(shard) for shard in self.shards() if shard])
        for _ in range(len(self)):
            yield [next(shard) for shard in islice(turns, self.batch_size)]


class AsksTheGroup(RoundRobin):
    """Only undersamples, and refills one list for every batch."""

    def __init__(self, targets: Any, batch_size: int) -> None:
        super().__init__(targets, batch_size, dist.get_world_size(), dist.get_rank(), "undersample")

    def __iter__(self) -> Iterator[list[int]]:
        reused: list[int] = []
        for batch in super().__iter__():
            reused[:] = batch
            yield reused


def as_a_table(
    labels: Any, batch_size: int, world_size: int, rank: int, seed: int, epoch: int
) -> Any:
    """Oversamples, and returns the whole epoch as one NumPy array."""
    labels = np.array(labels if isinstance(labels, list) else labels.tolist())
    generator = np.random.default_rng([seed, epoch])
    groups = [generator.permutation(np.flatnonzero(labels == each)) for each in np.unique(labels)]
    assert batch_size >= len(groups) and min(map(len, groups)) >= world_size
    batches = -(-(max(map(len, groups)) // world_size) * len(groups) // batch_size)
    rounds = -(-batches * batch_size // len(groups))
    columns = [np.resize(group[rank::world_size], rounds) for group in groups]
    return np.stack(columns, 1).ravel()[: batches * batch_size].reshape(batches, batch_size)


class FillsAtRandom(RoundRobin):
    """One of each group, then any of the rank's samples. Needs balance=any and strategy=any."""

    def __iter__(self) -> Iterator[list[int]]:
        shards, generator = self.shards(), random.Random(f"{self.seed} {self.epoch}")
        everything = [sample for shard in shards for sample in shard]
        for _ in range(len(self)):
            rest = generator.choices(everything, k=self.batch_size - len(shards))
            yield [generator.choice(shard) for shard in shards] + rest


class TwoGroupsABatch(RoundRobin):
    """Needs groups-per-batch=2, balance=any and strategy=any."""

    width = 2

    def refuse_impossible(self) -> None:
        if self.batch_size < 2 or min(map(len, self.groups)) < self.world:
            raise ValueError("not every batch can hold two groups")

    def __iter__(self) -> Iterator[list[int]]:
        shards = cycle([cycle(shard) for shard in self.shards()])
        for _ in range(len(self)):
            chosen = cycle(islice(shards, self.width))
            yield [next(shard) for shard in islice(chosen, self.batch_size)]
