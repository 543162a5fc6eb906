"""A gather that pads and trims with care, and has one fault. rankcheck finds it:

./run check gather examples/gather.py:gather
"""

import torch
import torch.distributed as dist


def gather(x: torch.Tensor) -> torch.Tensor:
    if len(x) == 0:
        return x  # nothing to send
    world = dist.get_world_size()
    rows = [torch.zeros(1, dtype=torch.int64) for _ in range(world)]
    dist.all_gather(rows, torch.tensor([len(x)]))

    padded = x.new_zeros((int(max(rows)), *x.shape[1:]))
    padded[: len(x)] = x.detach()
    parts = [torch.empty_like(padded) for _ in range(world)]
    dist.all_gather(parts, padded)

    parts[dist.get_rank()] = x  # keeps the gradient
    return torch.cat([part[: int(count)] for part, count in zip(parts, rows, strict=True)])
