"""Data pipelines with one fault each, of the kinds that real ones have had."""

import os
import random
import threading
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, BinaryIO

import torch
from torch.utils.data import DataLoader

from .sound import (
    Augmented,
    ByteRanges,
    Elastic,
    EvenShards,
    Resumable,
    Shards,
    Stream,
    Truncated,
    WholeShards,
    _order,
    _worker,
)


class IgnoresWorkers(Stream):
    """Every worker yields the whole of its rank's share."""

    def __iter__(self) -> Iterator[int]:
        return iter(self.share())


def doubles_with_workers(
    size: int, rank: int, world_size: int, workers: int = 0
) -> DataLoader[Any]:
    """It has the same fault, and another name for the number of workers."""
    stream = IgnoresWorkers(size, rank, world_size, seed=0, shuffle=False)
    return DataLoader(stream, None, num_workers=workers)


class IgnoresRanks(Stream):
    """Splits between the workers, but every rank reads everything."""

    def share(self) -> list[int]:
        return self.order()


class SeedsByRank(Stream):
    """Each rank takes its share from an order of its own."""

    def order(self) -> list[int]:
        return _order(self.size, self.shuffle, self.seed + self.rank, self.epoch)


class NeverReseeds(Stream):
    """Keeps the epoch, and shuffles by the seed alone."""

    def order(self) -> list[int]:
        return _order(self.size, self.shuffle, self.seed)


def a_batch_fewer(
    size: int, rank: int, world_size: int, seed: int, batch_size: int, num_workers: int
) -> DataLoader[Any]:
    """Trusts drop_last to even out shares that differ by a sample."""
    stream = Stream(size, rank, world_size, seed, shuffle=True)
    return DataLoader(stream, batch_size, num_workers=num_workers, drop_last=True)


def length_ignores_workers(
    size: int, rank: int, world_size: int, seed: int, batch_size: int, num_workers: int
) -> DataLoader[Any]:
    """Its length allows for one short batch, but each worker ends with one."""
    stream = Truncated(size, rank, world_size, seed, shuffle=True)
    return DataLoader(stream, batch_size, num_workers=num_workers)


def persistent_misses_the_epoch(
    size: int, rank: int, world_size: int, seed: int, num_workers: int
) -> DataLoader[Any]:
    """set_epoch changes the rank's copy of the dataset, and the workers keep theirs."""
    stream = Stream(size, rank, world_size, seed, shuffle=True)
    return DataLoader(stream, None, num_workers=num_workers, persistent_workers=num_workers > 0)


class WorkerDies(Stream):
    """The second worker exits after its samples, as on a crash in a decoder."""

    def __iter__(self) -> Iterator[int]:
        yield from super().__iter__()
        if _worker()[0] == 1:
            os._exit(1)


class IdleWorkerHangs(Stream):
    """A later worker that has no samples waits for a first one."""

    def __iter__(self) -> Iterator[int]:
        own = list(super().__iter__())
        if not own and _worker()[0] > 0:
            threading.Event().wait(600)  # Bounded, so that an orphan ends by itself.
        yield from own


class SameNoiseInWorkers(Augmented):
    """All of a rank's workers start from one generator."""

    def noise_key(self) -> tuple[int, ...]:
        return self.epoch, self.rank


class SameNoiseInRanks(Augmented):
    """Seeds by the worker's number, which every rank has too."""

    def noise_key(self) -> tuple[int, ...]:
        return self.epoch, _worker()[0]


class SameNoiseInEpochs(Augmented):
    """Each worker starts every epoch from the same seed."""

    def noise_key(self) -> tuple[int, ...]:
        return self.rank, _worker()[0]


class WrapsRoundFewShards(Shards):
    """A reader that is left without a shard reads another's."""

    def dealt(self, shards: list[list[int]], reader: int, readers: int) -> list[list[int]]:
        return shards[reader::readers] or [shards[reader % len(shards)]]


class AssumesAShardEach(Shards):
    """Opens its first shard without asking whether it has one."""

    def dealt(self, shards: list[list[int]], reader: int, readers: int) -> list[list[int]]:
        return [shards[reader], *shards[reader + readers :: readers]]


class CountsAllRanksShards(Shards):
    """Where the ranks divide the shards, a worker looks at all of them to see if it has one."""

    def dealt(self, shards: list[list[int]], reader: int, readers: int) -> list[list[int]]:
        if len(shards) % self.world:
            return shards[reader::readers]
        worker, workers = _worker()
        own = shards[self.rank :: self.world]
        return [own[worker], *own[worker + workers :: workers]] if worker < len(shards) else []


class DropsLeftoverShards(EvenShards):
    """Claims to need only enough shards, and loses those that the readers don't divide."""


class DealsUnequalShards(Shards):
    """Claims equal lengths from whole shards that are not equally long."""


class StopsAtAnEmptyShard(Shards):
    """Takes an empty shard for the end of its data."""

    def dealt(self, shards: list[list[int]], reader: int, readers: int) -> list[list[int]]:
        return list(takewhile(len, shards[reader::readers]))


class LosesTheBuffersTail(Shards):
    """What is in the shuffle buffer when the shards end is never yielded."""

    def drained(self, buffer: list[int], generator: random.Random) -> list[int]:
        return []


class SkipsALineOnTheBoundary(ByteRanges):
    """Discards its first line as partial, even if its range starts with a whole one."""

    def align(self, file: BinaryIO, start: int) -> None:
        if start:
            file.seek(start)
            file.readline()


class RepeatsALineOnTheBoundary(ByteRanges):
    """Its range includes its end, where the next reader's first line may start."""

    def bounds(self, length: int) -> tuple[int, int]:
        start, end = super().bounds(length)
        return start, end + 1


class ParsesHalfALine(ByteRanges):
    """Starts to parse at its first byte, in the middle of a record."""

    def align(self, file: BinaryIO, start: int) -> None:
        file.seek(start)


class SavesWhatWasReadAhead(Resumable):
    """Counts batches as they are handed to the workers."""

    def __iter__(self) -> Iterator[torch.Tensor]:
        return iter(self.loaded(self.counted(self.batches()[self.begin() :])))


class CountsFromTheResume(Resumable):
    """Counts from 0 after a resume, so a second resume goes back too far."""

    def begin(self) -> int:
        start, self.start, self.position = self.start, 0, 0
        return start


class SkipsABatchAtTheStart(Resumable):
    """Saves the number of its last batch, which is 0 before the first too."""

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "last": max(self.position - 1, 0)}

    def load_state_dict(self, state: dict[str, int]) -> None:
        super().load_state_dict({"epoch": state["epoch"], "position": state["last"] + 1})


class RestartsAFinishedEpoch(Resumable):
    """After the last batch its position wraps round to 0, but its epoch stays."""

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "position": self.position % len(self.batches())}


class StartsEveryEpochLate(Resumable):
    """The position that it has loaded holds for all later epochs too."""

    def set_epoch(self, epoch: int) -> None:
        self.epoch, self.position = epoch, self.start

    def begin(self) -> int:
        self.position = self.start
        return self.start


class SavesWhatItLacks(Resumable):
    """Its state names an attribute that nothing sets."""

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "position": vars(self)["taken"]}


class SkipsTheRestOfABlock(Resumable):
    """Takes the block of four batches that it was in for finished."""

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "position": self.position + -self.position % 4}


class SavesStepsNotSamples(Elastic):
    """Turns the saved steps into samples with the new world size."""

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "steps": self.position // (self.world * self.batch_size)}

    def load_state_dict(self, state: dict[str, int]) -> None:
        position = state["steps"] * self.world * self.batch_size
        super().load_state_dict({"epoch": state["epoch"], "position": position})


class OrderFollowsTheWorkers(Elastic):
    """Its shuffle depends on the worker count, so a position means other samples on another."""

    def order(self) -> list[int]:
        return _order(self.size, self.shuffle, self.seed, self.epoch, self.workers)


class CountsFromOne(Stream):
    """Yields line numbers for ids."""

    def share(self) -> list[int]:
        return [index + 1 for index in super().share()]


class RefillsItsBatch(Stream):
    """Yields one list again and again."""

    def __iter__(self) -> Iterator[list[int]]:
        batch = [0]
        for batch[0] in super().__iter__():
            yield batch


class ShufflesItsShareGlobally(Stream):
    """Its order follows the global generator, which no seed of its own decides."""

    def share(self) -> list[int]:
        own = super().share()
        return random.sample(own, len(own))


class CutsBeforeShuffling(Truncated):
    """The remainder that it drops is the same in every epoch."""

    def order(self) -> list[int]:
        return [index for index in super().order() if index < len(self) * self.world]


class StarvesTheEndOfAShard(WholeShards):
    """It never shuffles inside a shard, whose end may thus always be the remainder."""


class KeepsAnotherOrder(Stream):
    """Is declared to follow Python's shuffle by seed + epoch, and does not."""
