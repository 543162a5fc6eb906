import random
from collections.abc import Iterator
from typing import Any

import datasets  # noqa: F401 (or else accelerate imports it in every rank)
from accelerate import Accelerator, DataLoaderConfiguration
from accelerate.utils import set_seed
from torch.utils.data import DataLoader, Sampler


class ShuffledByEpoch(Sampler[int]):
    def __init__(self, size: int) -> None:
        self.size, self.epoch = size, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        return iter(random.Random(self.epoch).sample(range(self.size), self.size))

    def __len__(self) -> int:
        return self.size


def prepare(loader: DataLoader[Any], **options: Any) -> Any:
    config = DataLoaderConfiguration(**options)
    return Accelerator(cpu=True, dataloader_config=config).prepare(loader)


def prepared(dataset: Any, batch_size: int, num_workers: int, shuffle: bool) -> Any:
    return prepare(DataLoader(dataset, batch_size, shuffle, num_workers=num_workers))


def seeded(dataset: Any, batch_size: int, num_workers: int, shuffle: bool, seed: int) -> Any:
    set_seed(seed)
    return prepared(dataset, batch_size, num_workers, shuffle)


def resumable(dataset: Any, batch_size: int, num_workers: int) -> Any:
    whole = DataLoader(dataset, batch_size, num_workers=num_workers)
    return prepare(whole, use_stateful_dataloader=True)


def with_sampler(dataset: Any, batch_size: int, num_workers: int) -> Any:
    sampler = ShuffledByEpoch(len(dataset))
    return prepare(DataLoader(dataset, batch_size, sampler=sampler, num_workers=num_workers))


def uneven(dataset: Any, batch_size: int, num_workers: int) -> Any:
    return prepare(DataLoader(dataset, batch_size, num_workers=num_workers), even_batches=False)
