"""Sound sharded samplers of several designs. Each must pass."""

import math
import random
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
import torch
import torch.distributed as dist


class Strided:
    """Wraps round and takes every world-th entry. The faulty samplers each change one step."""

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int,
        rank: int,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if not 0 <= rank < num_replicas:
            raise ValueError("no such rank")
        self.size, self.world, self.rank = len(dataset), num_replicas, rank
        self.shuffle, self.seed, self.drop_last = shuffle, seed, drop_last
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.size // self.world if self.drop_last else math.ceil(self.size / self.world)

    def shuffled(self) -> list[int]:
        order = list(range(self.size))
        random.Random(self.seed + self.epoch).shuffle(order)
        return order

    def fitted(self, order: list[int]) -> list[int]:
        return (order * self.world)[: len(self) * self.world]

    def share(self) -> list[int]:
        order = self.shuffled() if self.shuffle else list(range(self.size))
        return self.fitted(order)[self.rank :: self.world]

    def __iter__(self) -> Iterator[int]:
        return iter(self.share())


class Resumable(Strided):
    start = 0
    position = 0

    def __iter__(self) -> Iterator[int]:
        self.position, self.start = self.start, 0
        for index in self.share()[self.position :]:
            self.position += 1
            yield index

    def state_dict(self) -> dict[str, int]:
        return {"position": self.position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.start = self.position = state["position"]


class Affine(Strided):
    """A keyed permutation that reaches few of all orders."""

    def shuffled(self) -> list[int]:
        generator = random.Random(f"{self.seed} {self.epoch}")
        step = generator.choice([a for a in range(self.size + 1) if math.gcd(a, self.size) == 1])
        offset = generator.randrange(self.size)
        return [(step * i + offset) % self.size for i in range(self.size)]


class AsksTheGroup:
    """Rank 0 shuffles and broadcasts. Each rank takes a block, and the remainder is dropped."""

    def __init__(self, data_source: Sized, seed: int = 0) -> None:
        self.size, self.seed, self.epoch = len(data_source), seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.size // dist.get_world_size()

    def __iter__(self) -> Iterator[torch.Tensor]:
        generator = torch.Generator().manual_seed(self.seed + self.epoch + 7 * dist.get_rank())
        order = torch.randperm(self.size, generator=generator)
        dist.broadcast(order, 0)
        return iter(order.narrow(0, dist.get_rank() * len(self), len(self)))


class Batches:
    """Pads to whole batches on all ranks, and yields them as NumPy arrays."""

    def __init__(
        self, size: int, batch_size: int, num_processes: int, process_index: int, seed: int = 0
    ) -> None:
        self.size, self.seed, self.epoch, self.rank = size, seed, 0, process_index
        self.shape = (math.ceil(size / (batch_size * num_processes)), num_processes, batch_size)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[object]:
        order = np.random.default_rng([self.seed, self.epoch]).permutation(self.size)
        return iter(np.resize(order, self.shape)[:, self.rank])


def evaluation(size: int, world_size: int, rank: int) -> range:
    """Needs remainder=exact."""
    return range(size * rank // world_size, size * (rank + 1) // world_size)


def with_replacement(size: int, world_size: int, rank: int, seed: int, epoch: int) -> Iterator[int]:
    """Needs remainder=replacement. It has no length."""
    generator = random.Random(f"{seed} {epoch} {rank}")
    for _ in range(math.ceil(size / world_size)):
        yield generator.randrange(size)


class Careless(Resumable):
    """Right in what it yields, and earns warnings."""

    def __init__(self, dataset: Sized, num_replicas: int, rank: int, seed: int = 0) -> None:
        super().__init__(dataset, num_replicas, rank % num_replicas, seed=seed)

    def shuffled(self) -> list[int]:
        torch.manual_seed(self.seed + self.epoch)
        return torch.randperm(self.size).tolist()


class ServesOneResumedEpoch(Resumable):
    """Needs never=epoch-after-resume, since every pass starts at the loaded position."""

    def __iter__(self) -> Iterator[int]:
        start = self.start
        yield from super().__iter__()
        self.start = start


class Wrapping:
    """Shards whatever another sampler yields."""

    def __init__(self, sampler: Any, num_replicas: int, rank: int) -> None:
        self.sampler, self.places = sampler, Strided(sampler, num_replicas, rank, shuffle=False)

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def __iter__(self) -> Iterator[int]:
        order = list(self.sampler)
        return (order[place] for place in self.places)


def deals_batches(batch_sampler: Any, world_size: int, rank: int) -> list[list[int]]:
    """Needs remainder=exact."""
    return list(batch_sampler)[rank::world_size]


def alone(size: int, seed: int) -> list[int]:
    """Needs ranks=one."""
    return torch.randperm(size, generator=torch.Generator().manual_seed(seed)).tolist()


class TellsItsDataset(Strided):
    """Needs shuffles=no: its epoch is only for the dataset's augmentations."""

    def shuffled(self) -> list[int]:
        return list(range(self.size))


def needs_a_sample_a_rank(dataset: Sized, world_size: int, rank: int) -> list[int]:
    """Needs refusals=allowed."""
    if len(dataset) < world_size:
        raise ValueError("some rank would have nothing")
    return Strided(dataset, world_size, rank).share()


class HasNeitherLengthNorState(Strided):
    def __len__(self) -> int:
        raise TypeError("a stream has no length")

    def fitted(self, order: list[int]) -> list[int]:
        return (order * self.world)[: super().__len__() * self.world]

    def state_dict(self, *_: object) -> None:
        raise RuntimeError("only its loader has a state")

    load_state_dict = state_dict


def rank_zero_draws(size: int, world_size: int, rank: int) -> list[int]:
    """Needs seed=global."""
    order = torch.randperm(size)
    dist.broadcast(order, 0)
    return order.tolist()[rank : size - size % world_size : world_size]


class IsItsOwnIterator(Strided):
    """It also refuses to run before it has an epoch."""

    ready: list[int]

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        self.ready = self.share()

    def __iter__(self) -> Iterator[int]:
        self.running = iter(self.ready)
        return self

    def __next__(self) -> int:
        return next(self.running)
