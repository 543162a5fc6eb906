"""Stratified batch samplers with one fault each, of the kinds that real ones have had."""

import random
from collections.abc import Hashable, Iterator
from itertools import cycle, islice
from typing import Any

from .sound import RoundRobin, TwoGroupsABatch


class ShardsFlat(RoundRobin):
    """Shards the whole dataset first, and groups what this rank got."""

    def shards(self) -> list[list[int]]:
        samples = [sample for group in self.groups for sample in group]
        mine = self.generator().sample(samples, len(samples))[self.rank :: self.world]
        return [sorted(set(group) & set(mine), key=mine.index) for group in self.groups]


class OrdersGroupsByHash(RoundRobin):
    def group(self, labels: Any) -> list[list[int]]:
        labels = labels if isinstance(labels, list) else labels.tolist()
        return [[i for i, label in enumerate(labels) if label == each] for each in set(labels)]


class GroupsTensorsByIdentity(RoundRobin):
    def group(self, labels: Any) -> list[list[int]]:
        groups: dict[Hashable, list[int]] = {}
        for sample, label in enumerate(labels):
            groups.setdefault(label, []).append(sample)
        return list(groups.values())


class UndersamplesTooLong(RoundRobin):
    """Counts batches as if the leftover slots drew nothing."""

    def __len__(self) -> int:
        if self.strategy == "oversample":
            return super().__len__()
        smallest = min(map(len, self.groups)) // self.world
        return max(1, smallest // (self.batch_size // len(self.groups)))


class OversamplesTooShort(RoundRobin):
    def __len__(self) -> int:
        if self.strategy == "undersample":
            return super().__len__()
        return max(1, sum(map(len, self.groups)) // self.world // self.batch_size)


class LeavesSlotsEmpty(RoundRobin):
    def __iter__(self) -> Iterator[list[int]]:
        whole_rounds = self.batch_size // len(self.groups) * len(self.groups)
        return (batch[:whole_rounds] for batch in super().__iter__())


class FavoursTheFirstGroup(RoundRobin):
    def __iter__(self) -> Iterator[list[int]]:
        shards = [cycle(shard) for shard in self.shards()]
        for _ in range(len(self)):
            yield [next(shard) for shard in islice(cycle(shards), self.batch_size)]


class CountsItsOwnShard(RoundRobin):
    def shards(self) -> list[list[int]]:
        generator = self.generator()
        return [generator.sample(g, len(g))[self.rank :: self.world] for g in self.groups]

    def __len__(self) -> int:
        sizes = list(map(len, self.shards()))
        if self.strategy == "oversample":
            return -(-max(sizes) * len(sizes) // self.batch_size)
        return max(1, min(sizes) * len(sizes) // self.batch_size)


class ShufflesByRank(RoundRobin):
    def generator(self) -> random.Random:
        return random.Random(self.seed + self.epoch + 1000 * self.rank)


class ShardsBeforeShuffling(RoundRobin):
    def shards(self) -> list[list[int]]:
        fixed = [g[self.rank :: self.world][: len(g) // self.world] for g in self.groups]
        generator = self.generator()
        return [generator.sample(shard, len(shard)) for shard in fixed]


class AcceptsASmallBatch(RoundRobin):
    def refuse_impossible(self) -> None:
        if min(map(len, self.groups)) < self.world:
            raise ValueError("a group is smaller than the world")


class IgnoresTheSeed(RoundRobin):
    def generator(self) -> random.Random:
        return random.Random(self.epoch)


class YieldsAnExtraBatch(RoundRobin):
    def __iter__(self) -> Iterator[list[int]]:
        batches = list(super().__iter__())
        if self.strategy == "oversample" and self.batch_size % len(self.groups) == 0:
            batches.append(batches[0])
        return iter(batches)


class CountsSamplesFromOne(RoundRobin):
    def group(self, labels: Any) -> list[list[int]]:
        return [[sample + 1 for sample in group] for group in super().group(labels)]


class ForgetsItsPosition(RoundRobin):
    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.epoch = state["epoch"]


class ShufflesBatchesGlobally(RoundRobin):
    def __iter__(self) -> Iterator[list[int]]:
        return (random.sample(batch, len(batch)) for batch in super().__iter__())


class ClaimsIgnitesOrder(RoundRobin):
    """Sound, but it shuffles with another generator."""


class RefillsOneList(RoundRobin):
    def __iter__(self) -> Iterator[list[int]]:
        reused: list[int] = []
        for reused[:] in super().__iter__():
            yield reused


class DrawsFromOneGroupAtATime(TwoGroupsABatch):
    width = 1


class KeepsLabelsAsFloats(RoundRobin):
    def group(self, labels: Any) -> list[list[int]]:
        labels = labels if isinstance(labels, list) else labels.tolist()
        return super().group([each if isinstance(each, str) else float(each) for each in labels])
