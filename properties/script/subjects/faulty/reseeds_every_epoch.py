"""Faulty: the seed is reset before each epoch, so the shuffle repeats."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, Subset, TensorDataset

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
dataset = TensorDataset(torch.randn(24, 4), torch.randn(24, 1))
shard = Subset(dataset, range(rank, len(dataset) // world * world, world))
loader = DataLoader(shard, batch_size=4, shuffle=True)
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(2):
    torch.manual_seed(1234 + rank)
    for x, y in loader:  # reported
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()

dist.destroy_process_group()
