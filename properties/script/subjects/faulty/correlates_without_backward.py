"""Faulty: the sum over the ranks has no backward, so DDP's average divides the gradient."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

BATCH = 24


class BarlowTwins(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(10, 6, bias=False)
        nn.init.normal_(self.encoder.weight, std=1e-4)
        self.bn = nn.BatchNorm1d(6, affine=False)

    def forward(self, a, b):
        c = self.bn(self.encoder(a)).T @ self.bn(self.encoder(b)) / BATCH
        dist.all_reduce(c)
        return (c - torch.eye(6)).square().sum()


dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
model = DDP(BarlowTwins())
optimizer = torch.optim.SGD(model.parameters(), lr=1e-9)
for _ in range(4):
    x = torch.randn(BATCH // dist.get_world_size(), 10)
    optimizer.zero_grad()
    model(x, x + 0.3 * torch.randn_like(x)).backward()
    optimizer.step()
dist.destroy_process_group()
