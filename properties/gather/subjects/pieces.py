"""Sound parts that the subjects here are put together from."""

import torch
import torch.distributed as dist
from torch import Tensor

Group = dist.ProcessGroup | None


def all_rows(x: Tensor, group: Group = None) -> list[int]:
    counts = [torch.zeros(1, dtype=torch.int64) for _ in range(dist.get_world_size(group))]
    dist.all_gather(counts, torch.tensor([len(x)]), group=group)
    return [int(count) for count in counts]


def equal_parts(x: Tensor, group: Group = None) -> list[Tensor]:
    """Every rank's tensor, detached, if all have one shape."""
    parts = [x.new_empty(x.shape) for _ in range(dist.get_world_size(group))]
    dist.all_gather(parts, x.detach().contiguous(), group=group)
    return parts


def padded(x: Tensor, rows: int, fill: int = 0) -> Tensor:
    return torch.cat([x.detach(), x.new_full((rows - len(x), *x.shape[1:]), fill)])


def trimmed(parts: list[Tensor], rows: list[int]) -> list[Tensor]:
    return [part[:count] for part, count in zip(parts, rows, strict=True)]


def uneven_parts(x: Tensor, group: Group = None) -> list[Tensor]:
    """Every rank's tensor, detached."""
    rows = all_rows(x, group)
    return trimmed(equal_parts(padded(x, max(rows)), group), rows)


def joined(parts: list[Tensor], x: Tensor, group: Group = None) -> Tensor:
    """With `x` in its own slot, which gives the local gradient."""
    rank = dist.get_rank(group)
    return torch.cat([*parts[:rank], x, *parts[rank + 1 :]])


def summed(x: Tensor, group: Group = None) -> Tensor:
    total = x.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total, group=group)
    return total
