"""Data pipelines that keep the contracts that the catalogue declares for them."""

import json
import multiprocessing
import os
import random
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import torch
from torch.utils.data import (
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    get_worker_info,
)


def _worker() -> tuple[int, int]:
    """This worker's number and how many its rank has; a rank without any is its own."""
    info = get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)


def _reader(rank: int, world: int) -> tuple[int, int]:
    """This worker's number among those of all ranks, and how many those are."""
    worker, workers = _worker()
    return worker * world + rank, workers * world


def _generator(*key: object) -> random.Random:
    return random.Random(repr(key))


def _order(size: int, shuffle: bool, *key: object) -> list[int]:
    return _generator(*key).sample(range(size), size) if shuffle else list(range(size))


def _padded(order: list[int], world: int) -> list[int]:
    return order + [order[at % len(order)] for at in range(-len(order) % world)]


def _batched(order: list[int], batch_size: int) -> list[list[int]]:
    return [order[at : at + batch_size] for at in range(0, len(order), batch_size)]


def plain(
    dataset: Dataset[int],
    batch_size: int,
    num_workers: int,
    seed: int,
    shuffle: bool,
    drop_last: bool,
) -> DataLoader[int]:
    """A DataLoader with a DistributedSampler that asks the process group."""
    sampler = DistributedSampler[int](dataset, shuffle=shuffle, seed=seed, drop_last=drop_last)
    return DataLoader(
        dataset, batch_size, sampler=sampler, num_workers=num_workers, drop_last=drop_last
    )


def evaluation(dataset: Dataset[int], batch_size: int, drop_last: bool) -> DataLoader[int]:
    """Its sampler has a set_epoch, and is not meant to shuffle."""
    sampler = DistributedSampler[int](dataset, shuffle=False)
    return DataLoader(dataset, batch_size, sampler=sampler, drop_last=drop_last)


class _Pairs(Dataset[tuple[int, torch.Tensor]]):
    def __init__(self, size: int) -> None:
        self.size = size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[int, torch.Tensor]:
        return index, torch.full((2,), index + 0.5)


def pairs(size: int, batch_size: int, num_workers: int, seed: int) -> DataLoader[Any]:
    """Samples are (id, features), which torch collates into a list of two tensors."""
    dataset = _Pairs(size)
    sampler = DistributedSampler[int](dataset, seed=seed)
    return DataLoader(dataset, batch_size, sampler=sampler, num_workers=num_workers)


class Stream(IterableDataset[Any]):
    """Deals one shared order to the ranks, and each rank's share to its workers."""

    epoch = 0

    def __init__(self, size: int, rank: int, world_size: int, seed: int, shuffle: bool) -> None:
        self.size, self.rank, self.world = size, rank, world_size
        self.seed, self.shuffle = seed, shuffle

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def order(self) -> list[int]:
        return _order(self.size, self.shuffle, self.seed, self.epoch)

    def share(self) -> list[int]:
        return self.order()[self.rank :: self.world]

    def __iter__(self) -> Iterator[Any]:
        worker, workers = _worker()
        return iter(self.share()[worker::workers])


class Truncated(Stream):
    """Drops what the ranks don't divide, after shuffling, and knows its length."""

    def __len__(self) -> int:
        return self.size // self.world

    def share(self) -> list[int]:
        return super().share()[: len(self)]


class _Indexed(Stream):
    def order(self) -> list[int]:
        return _padded(super().order(), self.world)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return ({"index": index, "text": f"sample {index}"} for index in super().__iter__())


def dict_batches(
    size: int, rank: int, world_size: int, seed: int, batch_size: int, num_workers: int
) -> DataLoader[Any]:
    """Pads before it deals, so every rank's workers make the same numbers of batches."""
    stream = _Indexed(size, rank, world_size, seed, shuffle=True)
    return DataLoader(stream, batch_size, num_workers=num_workers)


class _SharesItsEpoch(Stream):
    def __init__(self, size: int, rank: int, world_size: int, seed: int, shuffle: bool) -> None:
        super().__init__(size, rank, world_size, seed, shuffle)
        self.shared = multiprocessing.Value("q", 0)

    def set_epoch(self, epoch: int) -> None:
        self.shared.value = epoch

    def order(self) -> list[int]:
        return _order(self.size, self.shuffle, self.seed, self.shared.value)


def persistent(
    size: int, rank: int, world_size: int, seed: int, num_workers: int
) -> DataLoader[Any]:
    """Its persistent workers read the epoch from shared memory."""
    stream = _SharesItsEpoch(size, rank, world_size, seed, shuffle=True)
    return DataLoader(stream, None, num_workers=num_workers, persistent_workers=num_workers > 0)


class Augmented(Stream):
    """Draws its noise from a generator of the epoch, the rank and the worker."""

    def noise_key(self) -> tuple[int, ...]:
        return self.epoch, self.rank, _worker()[0]

    def __iter__(self) -> Iterator[dict[str, float]]:
        generator = _generator("noise", self.seed, *self.noise_key())
        return ({"id": index, "noise": generator.random()} for index in super().__iter__())


class Shards(IterableDataset[int]):
    """Deals whole shards to the readers, each of which has a shuffle buffer."""

    epoch = 0

    def __init__(
        self, shards: list[list[int]], rank: int, world_size: int, seed: int, shuffle: bool
    ) -> None:
        self.shards, self.rank, self.world = shards, rank, world_size
        self.seed, self.shuffle = seed, shuffle

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def dealt(self, shards: list[list[int]], reader: int, readers: int) -> list[list[int]]:
        return shards[reader::readers]

    def drained(self, buffer: list[int], generator: random.Random) -> list[int]:
        return generator.sample(buffer, len(buffer))

    def mixed(self, samples: Iterable[int], generator: random.Random) -> Iterator[int]:
        buffer: list[int] = []
        for sample in samples:
            buffer.append(sample)
            if len(buffer) > 8:
                yield buffer.pop(generator.randrange(len(buffer)))
        yield from self.drained(buffer, generator)

    def __iter__(self) -> Iterator[int]:
        reader, readers = _reader(self.rank, self.world)
        order = _order(len(self.shards), self.shuffle, self.seed, self.epoch)
        own = self.dealt([self.shards[at] for at in order], reader, readers)
        samples = (sample for shard in own for sample in shard)
        generator = _generator(self.seed, self.epoch, reader)
        return self.mixed(samples, generator) if self.shuffle else samples


class NeedsAShardEach(Shards):
    """Raises if a reader would have no shard, which its contract rules out."""

    def dealt(self, shards: list[list[int]], reader: int, readers: int) -> list[list[int]]:
        filled = [shard for shard in shards if shard]
        if len(filled) < readers:
            raise ValueError(f"{len(filled)} shards are too few for {readers} readers")
        return filled[reader::readers]


class EvenShards(Shards):
    """Gives each reader a block of as many shards, which suits even shards alone."""

    def dealt(self, shards: list[list[int]], reader: int, readers: int) -> list[list[int]]:
        each = len(shards) // readers
        return shards[reader * each :][:each]


class WholeShards(Shards):
    """Needs shuffles=shards: it reads each shard in order, and drops what the ranks leave over."""

    def __iter__(self) -> Iterator[int]:
        order = _order(len(self.shards), self.shuffle, self.seed, self.epoch)
        samples = [sample for at in order for sample in self.shards[at]]
        own = samples[self.rank :: self.world][: len(samples) // self.world]
        worker, workers = _worker()
        return iter(own[worker::workers])


class ByteRanges(IterableDataset[dict[str, int]]):
    """Each reader takes the lines that start in its range of each file's bytes."""

    def __init__(self, files: list[str], rank: int, world_size: int) -> None:
        self.files, self.rank, self.world = files, rank, world_size

    def bounds(self, length: int) -> tuple[int, int]:
        reader, readers = _reader(self.rank, self.world)
        return length * reader // readers, length * (reader + 1) // readers

    def align(self, file: BinaryIO, start: int) -> None:
        if start:
            file.seek(start - 1)
            file.readline()

    def __iter__(self) -> Iterator[dict[str, int]]:
        for path in self.files:
            start, end = self.bounds(os.path.getsize(path))
            with open(path, "rb") as file:
                self.align(file, start)
                while file.tell() < end and (line := file.readline()):
                    if line.strip():
                        yield json.loads(line)


class _Position:
    """How far the loop has come in its epoch, and where the next pass starts."""

    epoch = start = position = 0

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.epoch:
            self.epoch, self.start = epoch, 0
        self.position = self.start

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "position": self.position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.epoch = state["epoch"]
        self.start = self.position = state["position"]

    def begin(self) -> int:
        self.position, self.start = self.start, 0
        return self.position

    def counted(self, items: Iterable[Any], stride: int = 1) -> Iterator[Any]:
        for item in items:
            self.position += stride
            yield item


class ResumableStream(_Position, Stream):
    """A bare dataset with a state of its own, which is right without workers."""

    def __iter__(self) -> Iterator[int]:
        start = self.begin()
        return self.counted(list(super().__iter__())[start:])


class Resumable(_Position):
    """Counts batches as the loop takes them, however far the workers have read."""

    def __init__(
        self,
        dataset: Dataset[int],
        size: int,
        rank: int,
        world_size: int,
        seed: int,
        shuffle: bool,
        batch_size: int,
        num_workers: int,
    ) -> None:
        self.dataset, self.size, self.rank, self.world = dataset, size, rank, world_size
        self.seed, self.shuffle = seed, shuffle
        self.batch_size, self.workers = batch_size, num_workers

    def order(self) -> list[int]:
        return _order(self.size, self.shuffle, self.seed, self.epoch)

    def batches(self) -> list[list[int]]:
        share = _padded(self.order(), self.world)[self.rank :: self.world]
        return _batched(share, self.batch_size)

    def loaded(self, batches: Iterable[list[int]]) -> DataLoader[int]:
        return DataLoader(self.dataset, batch_sampler=batches, num_workers=self.workers)

    def __iter__(self) -> Iterator[torch.Tensor]:
        return self.counted(self.loaded(self.batches()[self.begin() :]))


class HasNoState(Resumable):
    """Needs resume=none."""

    def state_dict(self) -> dict[str, int]:
        raise NotImplementedError("it cannot be saved")


class LeavesItsStateToALoader(Stream):
    """Only a loader of its own knows how far the loop has come."""

    def state_dict(self, taken: int) -> dict[str, int]:
        return {"taken": taken}

    def load_state_dict(self, state: dict[str, int]) -> None:
        raise NotImplementedError("only its loader resumes it")


class RewindsToABlock(Resumable):
    """Resumes at the start of the block of four batches that it was in."""

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "position": self.position // 4 * 4}


class Elastic(Resumable):
    """Its position is in the order of all ranks, and it deals what is left from there."""

    def __iter__(self) -> Iterator[torch.Tensor]:
        left = _batched(self.order()[self.begin() :], self.batch_size)
        loader = self.loaded(left[self.rank :: self.world])
        return self.counted(loader, stride=self.world * self.batch_size)
