from collections.abc import Sized
from typing import Any

import datasets  # noqa: F401 (or else accelerate imports it in every rank)
from accelerate import PartialState, utils
from accelerate.data_loader import BatchSamplerShard, prepare_data_loader
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, SequentialSampler


def gather(tensor: Tensor) -> Any:
    PartialState(cpu=True)  # Accelerate takes CPU ranks for lone processes unless it is told.
    return utils.gather(tensor)


def mean(tensor: Tensor) -> Any:
    PartialState(cpu=True)
    return utils.reduce(tensor, "mean")


def batches(dataset: Sized, batch_size: int, drop_last: bool, world_size: int, rank: int) -> Any:
    whole = BatchSampler(SequentialSampler(dataset), batch_size, drop_last)
    return BatchSamplerShard(whole, world_size, rank)


def loader(dataset: Any, batch_size: int, num_workers: int, shuffle: bool) -> Any:
    """As `Accelerator.prepare` makes it."""
    PartialState(cpu=True)
    whole = DataLoader(dataset, batch_size, shuffle, num_workers=num_workers)
    return prepare_data_loader(whole, rng_types=["generator"])


def resumable(dataset: Any, batch_size: int, num_workers: int) -> Any:
    PartialState(cpu=True)
    whole = DataLoader(dataset, batch_size, num_workers=num_workers)
    return prepare_data_loader(whole, use_stateful_dataloader=True)
