"""Two gathers of equal batches."""

import torch
import torch.distributed as dist


def _parts(x: torch.Tensor) -> list[torch.Tensor]:
    parts = [x.new_empty(x.shape) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, x.detach().contiguous())
    return parts


def sound(x: torch.Tensor) -> torch.Tensor:
    parts = _parts(x)
    parts[dist.get_rank()] = x
    return torch.cat(parts)


def faulty(x: torch.Tensor) -> torch.Tensor:
    """No gradient gets back to x."""
    return torch.cat(_parts(x))
