"""Gradient accumulation under DDP, for sequences with padding.

The promise: the gradient is that of the mean loss over all real tokens, on all ranks.
The fault: each rank divides by its own token count, so a rank with few tokens counts for more.
"""

from contextlib import nullcontext

import rankcheck as rc
import torch
import torch.distributed as dist
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

PADDING = -1
FEATURES = rc.rows(4, 2, low=-2, high=2)
TARGETS = rc.rows(4, dtype=torch.int64, low=PADDING, high=2)


def gradients(
    x: torch.Tensor, y: torch.Tensor, steps: int, divisor: float
) -> list[torch.Tensor | None]:
    # DDP gives every rank the weights of rank 0, which draws the same ones as a single process.
    model = DistributedDataParallel(torch.nn.Linear(2, 3, dtype=torch.float64))
    batches = zip(x.tensor_split(steps), y.tensor_split(steps), strict=True)
    for step, (features, targets) in enumerate(batches, start=1):
        with model.no_sync() if step < steps else nullcontext():
            logits = model(features).flatten(0, 1)
            loss = cross_entropy(logits, targets.flatten(), ignore_index=PADDING, reduction="sum")
            (loss / divisor).backward()
    return [parameter.grad for parameter in model.parameters()]


@rc.given(x=FEATURES, y=TARGETS, steps=rc.integers(1, 3))
def test_accumulation(x: torch.Tensor, y: torch.Tensor, steps: int) -> None:
    tokens = (y != PADDING).sum()
    dist.all_reduce(tokens)
    # DDP already divides the gradients by the world size.
    divisor = max(int(tokens), 1) / dist.get_world_size()
    rc.same_as_one_process(gradients(x, y, steps, divisor))


@rc.given(x=FEATURES, y=TARGETS, steps=rc.integers(1, 3))
def faulty_accumulation(x: torch.Tensor, y: torch.Tensor, steps: int) -> None:
    tokens = (y != PADDING).sum()
    rc.same_as_one_process(gradients(x, y, steps, max(int(tokens), 1)))
