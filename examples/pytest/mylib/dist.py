from collections.abc import Sized

import torch
import torch.distributed as dist


def gather(x: torch.Tensor) -> torch.Tensor:
    """All ranks' rows, in rank order. This rank's own keep their gradient."""
    counts = [torch.zeros(1, dtype=torch.int64) for _ in range(dist.get_world_size())]
    dist.all_gather(counts, torch.tensor([len(x)]))
    rows = [int(count) for count in counts]

    padded = x.new_zeros((max(rows), *x.shape[1:]))
    padded[: len(x)] = x.detach()
    received = [torch.empty_like(padded) for _ in rows]
    dist.all_gather(received, padded)

    parts = [part[:count] for part, count in zip(received, rows, strict=True)]
    parts[dist.get_rank()] = x
    return torch.cat(parts)


def evaluation_share(dataset: Sized, world_size: int, rank: int) -> range:
    """This rank's indices, such that each sample is seen exactly once."""
    return range(rank, len(dataset), world_size)
