"""Sharded samplers with one fault each, of the kinds that real ones have had."""

import math
import random
from collections.abc import Iterator, Sized
from itertools import cycle

import torch

from .sound import Resumable, ServesOneResumedEpoch, Strided, Wrapping


class WrapsOnce(Strided):
    def fitted(self, order: list[int]) -> list[int]:
        return (order + order)[: len(self) * self.world]


class PadsPastTheEnd(Strided):
    def fitted(self, order: list[int]) -> list[int]:
        return [*order, *range(self.world)][: len(self) * self.world]


class LengthRoundsDown(Strided):
    def __len__(self) -> int:
        return self.size // self.world

    def fitted(self, order: list[int]) -> list[int]:
        steps = len(self) if self.drop_last else math.ceil(self.size / self.world)
        return (order * self.world)[: steps * self.world]


def deals_batches_in_turn(size: int, batch_size: int, world_size: int, rank: int) -> list[range]:
    batches = [range(at, min(size, at + batch_size)) for at in range(0, size, batch_size)]
    return batches[rank::world_size]


def blocks_round_up(size: int, world_size: int, rank: int) -> range:
    block = math.ceil(size / world_size)
    return range(block * rank, min(size, block * (rank + 1)))


class SeedsByRank(Strided):
    def shuffled(self) -> list[int]:
        generator = random.Random(self.seed + self.epoch + 1000 * self.rank)
        return generator.sample(range(self.size), self.size)


class UsesTheGlobalGenerator(Strided):
    def shuffled(self) -> list[int]:
        return torch.randperm(self.size).tolist()


class SeedsByStringHash(Strided):
    def shuffled(self) -> list[int]:
        generator = random.Random(hash(f"{self.seed}/{self.epoch}"))
        return generator.sample(range(self.size), self.size)


class ShufflesItsShareGlobally(Strided):
    def share(self) -> list[int]:
        share = super().share()
        if self.shuffle:
            random.shuffle(share)
        return share


class IgnoresTheEpoch(Strided):
    def set_epoch(self, epoch: int) -> None:
        self.current_epoch = epoch


class IgnoresTheSeed(Strided):
    def shuffled(self) -> list[int]:
        return random.Random(self.epoch).sample(range(self.size), self.size)


class MultipliesSeedAndEpoch(Strided):
    def shuffled(self) -> list[int]:
        return random.Random(self.seed * self.epoch).sample(range(self.size), self.size)


class TakesEpochZeroForOne(Strided):
    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch or 1


class CutsBeforeShuffling(Strided):
    def shuffled(self) -> list[int]:
        return [index for index in super().shuffled() if index < len(self) * self.world]


class DropsAStepTooMany(Strided):
    def __len__(self) -> int:
        return (self.size - 1) // self.world if self.drop_last else super().__len__()


class PadsAStepTooMany(Strided):
    def __len__(self) -> int:
        return self.size // self.world + (not self.drop_last)

    def fitted(self, order: list[int]) -> list[int]:
        return (order * (self.world + 1))[: len(self) * self.world]


class ForgetsItsPosition(Resumable):
    def load_state_dict(self, state: dict[str, int]) -> None:
        self.position = state["position"]


class CountsFromTheResume(Resumable):
    def __iter__(self) -> Iterator[int]:
        start, self.start, self.position = self.start, 0, 0
        for index in self.share()[start:]:
            self.position += 1
            yield index


class StartsEveryEpochLate(ServesOneResumedEpoch):
    """Sound only if the loop makes a new one after the resumed epoch."""


class KeysSixteenBits(Strided):
    def shuffled(self) -> list[int]:
        order = super().shuffled()
        return [index & 0xFFFF for index in order]


class IsExhaustedAfterAnEpoch(Strided):
    indices: Iterator[int] | None = None

    def __iter__(self) -> Iterator[int]:
        self.indices = self.indices or super().__iter__()
        return self.indices


class NeverEnds(Strided):
    def __iter__(self) -> Iterator[int]:
        return cycle(self.share())


def yields_floats(dataset: Sized, world_size: int, rank: int) -> list[float]:
    share = torch.arange(rank, len(dataset) + -len(dataset) % world_size, world_size)
    return share.double().remainder(len(dataset)).tolist()


class DealsBlocks(Strided):
    """Sound, but for the order that it claims."""

    def share(self) -> list[int]:
        order = self.fitted(self.shuffled() if self.shuffle else list(range(self.size)))
        return order[self.rank * len(self) :][: len(self)]


class GoesOnAfterABreak(Strided):
    left: list[int] | None = None

    def __iter__(self) -> Iterator[int]:
        self.left = self.left or self.share()
        while self.left:
            yield self.left.pop(0)


class SetEpochDropsTheState(Resumable):
    def set_epoch(self, epoch: int) -> None:
        self.epoch, self.start = epoch, 0


class HasOnePassAnEpoch(Strided):
    done: int | None = None

    def __iter__(self) -> Iterator[int]:
        is_done, self.done = self.done == self.epoch, self.epoch
        return iter([] if is_done else self.share())


class AlwaysShuffles(Strided):
    def share(self) -> list[int]:
        return self.fitted(self.shuffled())[self.rank :: self.world]


class StartsAtItsRanksEpoch(Strided):
    def __init__(self, dataset: Sized, num_replicas: int, rank: int) -> None:
        super().__init__(dataset, num_replicas, rank)
        self.epoch = rank


def drops_its_seed(dataset: Sized, world_size: int, rank: int, seed: int) -> list[int]:
    return Strided(dataset, world_size, rank).share()


def refills_its_batch(dataset: Sized, world_size: int, rank: int) -> Iterator[list[int]]:
    batch = [0]
    for batch[0] in Strided(dataset, world_size, rank):
        yield batch


class ShufflesWhatItHas(Strided):
    """Each pass shuffles the order of the one before, so one more on one rank parts them."""

    order: list[int] | None = None

    def shuffled(self) -> list[int]:
        self.order = self.order or list(range(self.size))
        random.Random(self.seed + self.epoch).shuffle(self.order)
        return self.order


class PicklesWithoutItsEpoch(Strided):
    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "epoch": 0}


class CountsOverAllEpochs(Resumable):
    def __iter__(self) -> Iterator[int]:
        start, self.start = self.start, 0
        for index in self.share()[start:]:
            self.position += 1
            yield index


class KeepsTheEpochToItself(Wrapping):
    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch


def splits_at_float_bounds(size: int, world_size: int, rank: int) -> range:
    each = size / world_size
    return range(int(each * rank), int(each * (rank + 1)))


def draws_whole_dozens(size: int, world_size: int, rank: int, seed: int, epoch: int) -> list[int]:
    generator = random.Random(f"{seed} {epoch} {rank}")
    return generator.choices(range(size), k=size // 12 * 12 // world_size)
