"""Faulty: each rank updates its slice of the weights from its own, unreduced gradient."""

import torch
import torch.distributed as dist
from torch import nn


class SlicedMomentum(torch.optim.Optimizer):
    """SGD whose momentum is split over ranks, row by row."""

    def __init__(self, params, lr, beta):
        super().__init__(params, {"lr": lr, "beta": beta})

    @torch.no_grad()
    def step(self):
        me, n = dist.get_rank(), dist.get_world_size()
        for group in self.param_groups:
            for p in group["params"]:
                grad = p.grad.chunk(n)[me]
                velocity = self.state[p].setdefault("velocity", torch.zeros_like(grad))
                velocity.mul_(group["beta"]).add_(grad)
                mine = p.chunk(n)[me] - group["lr"] * velocity
                slices = [torch.empty_like(mine) for _ in range(n)]
                dist.all_gather(slices, mine)
                p.copy_(torch.cat(slices))


def batches(count):
    rng = torch.Generator().manual_seed(9)
    for _ in range(count):
        everyone = torch.randn(24, 12, generator=rng)
        yield everyone[dist.get_rank() :: dist.get_world_size()]


dist.init_process_group("gloo")
torch.manual_seed(1)
autoencoder = nn.Sequential(nn.Linear(12, 24), nn.ELU(), nn.Linear(24, 12))
optimizer = SlicedMomentum(autoencoder.parameters(), lr=0.1, beta=0.9)
for x in batches(6):
    optimizer.zero_grad()
    nn.functional.mse_loss(autoencoder(x), x).backward()
    optimizer.step()
dist.destroy_process_group()
