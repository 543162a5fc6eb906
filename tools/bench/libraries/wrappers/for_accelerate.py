from collections.abc import Sized
from typing import Any

from accelerate import PartialState, utils
from accelerate.data_loader import BatchSamplerShard
from torch import Tensor
from torch.utils.data import BatchSampler, SequentialSampler


def gather(tensor: Tensor) -> Any:
    PartialState(cpu=True)  # Accelerate takes CPU ranks for lone processes unless it is told.
    return utils.gather(tensor)


def mean(tensor: Tensor) -> Any:
    PartialState(cpu=True)
    return utils.reduce(tensor, "mean")


def batches(dataset: Sized, batch_size: int, drop_last: bool, world_size: int, rank: int) -> Any:
    whole = BatchSampler(SequentialSampler(dataset), batch_size, drop_last)
    return BatchSamplerShard(whole, world_size, rank)
