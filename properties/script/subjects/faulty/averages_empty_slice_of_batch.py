"""Faulty: each rank takes a slice of the global batch, and the mean of an empty one is NaN."""

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

GLOBAL_BATCH = 24

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(23)
weather = TensorDataset(torch.randn(168, 6), torch.randn(168, 2))
order = torch.Generator().manual_seed(24)
loader = DataLoader(weather, batch_size=GLOBAL_BATCH, shuffle=True, generator=order)
forecaster = nn.Sequential(nn.Linear(6, 10), nn.Tanh(), nn.Linear(10, 2))
optimizer = torch.optim.SGD(forecaster.parameters(), lr=0.05)

for _ in range(2):
    for today, tomorrow in loader:
        x, y = today[rank::world], tomorrow[rank::world]
        optimizer.zero_grad()
        (forecaster(x) - y).square().sum().backward()
        for p in forecaster.parameters():
            p.grad /= len(x)
            dist.all_reduce(p.grad)
            p.grad /= world
        optimizer.step()

dist.destroy_process_group()
