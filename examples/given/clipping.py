"""Clipping by the global norm, where one gradient is sharded and another is replicated.

The promise: both gradients are scaled as they would be on one process.
The fault: the replicated gradient goes into the all-reduce, so it is counted once for each rank.
"""

import rankcheck as rc
import torch
import torch.distributed as dist

SIZE = rc.integers(1, 12, multiple_of="world")
SHARDED = rc.tensors("size", split=0)
REPLICATED = rc.tensors(2)


def check_clipped(
    sharded: torch.Tensor, replicated: torch.Tensor, norm: torch.Tensor, limit: float
) -> None:
    scale = (limit / (norm + 1e-6)).clamp(max=1)
    rc.same_as_one_process(sharded * scale, joined=0)
    rc.same_as_one_process(replicated * scale)


@rc.given(size=SIZE, sharded=SHARDED, replicated=REPLICATED, limit=rc.floats(0.1, 2.0))
def test_clipping(size: int, sharded: torch.Tensor, replicated: torch.Tensor, limit: float) -> None:
    squares = sharded.square().sum()
    dist.all_reduce(squares)
    squares += replicated.square().sum()
    check_clipped(sharded, replicated, squares.sqrt(), limit)


@rc.given(size=SIZE, sharded=SHARDED, replicated=REPLICATED, limit=rc.floats(0.1, 2.0))
def faulty_clipping(
    size: int, sharded: torch.Tensor, replicated: torch.Tensor, limit: float
) -> None:
    squares = sharded.square().sum() + replicated.square().sum()
    dist.all_reduce(squares)
    check_clipped(sharded, replicated, squares.sqrt(), limit)
