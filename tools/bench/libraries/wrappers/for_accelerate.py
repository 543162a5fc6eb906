from collections.abc import Sized
from typing import Any

import datasets  # noqa: F401 (or else accelerate imports it in every rank)
from accelerate import Accelerator, DataLoaderConfiguration, PartialState, utils
from accelerate.data_loader import BatchSamplerShard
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
    whole = DataLoader(dataset, batch_size, shuffle, num_workers=num_workers)
    return Accelerator(cpu=True).prepare(whole)


def resumable(dataset: Any, batch_size: int, num_workers: int) -> Any:
    config = DataLoaderConfiguration(use_stateful_dataloader=True)
    whole = DataLoader(dataset, batch_size, num_workers=num_workers)
    return Accelerator(cpu=True, dataloader_config=config).prepare(whole)
