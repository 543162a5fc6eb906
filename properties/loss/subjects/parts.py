"""Sound parts that the losses here are put together from."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def all_rows(x: Tensor) -> list[int]:
    counts = [torch.zeros(1, dtype=torch.int64) for _ in range(dist.get_world_size())]
    dist.all_gather(counts, torch.tensor([len(x)]))
    return [int(count) for count in counts]


def summed(x: Tensor) -> Tensor:
    """Over the ranks, detached."""
    total = x.detach().clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rule: str) -> Tensor:
        ctx.rule, ctx.rows = rule, all_rows(x)
        padded = torch.cat([x, x.new_zeros((max(ctx.rows) - len(x), *x.shape[1:]))])
        parts = [torch.empty_like(padded) for _ in ctx.rows]
        dist.all_gather(parts, padded)
        return torch.cat([part[:rows] for part, rows in zip(parts, ctx.rows, strict=True)])

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        whole = summed(upstream[0]) if ctx.rule == "sum" else upstream[0]
        own = whole.split(ctx.rows)[dist.get_rank()]
        return own * len(ctx.rows) if ctx.rule == "scaled" else own, None


def gather(x: Tensor, rule: str = "local") -> Tensor:
    """`rule` is a value of a gather's contract key `gradient`."""
    gathered: Tensor = _Gather.apply(x, rule)
    return gathered


def offset(x: Tensor) -> int:
    """Where this rank's rows start in the whole batch."""
    return sum(all_rows(x)[: dist.get_rank()])


def contrast(queries: Tensor, keys: Tensor, start: int = 0, scale: Tensor | float = 2) -> Tensor:
    """Each query's loss, where query i belongs with key start + i."""
    labels = torch.arange(start, start + len(queries))
    return torch.nn.functional.cross_entropy(scale * queries @ keys.T, labels, reduction="none")


def share(terms: Tensor) -> Tensor:
    """This rank's part of the mean of all ranks' terms, once DDP has averaged."""
    return terms.sum() * dist.get_world_size() / sum(all_rows(terms))
