"""Faulty: each rank takes its share of an order of its own."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, Subset, TensorDataset

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
dataset = TensorDataset(torch.randn(48, 4), torch.randn(48, 1))
order = torch.randperm(48, generator=torch.Generator().manual_seed(rank))
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for x, y in DataLoader(Subset(dataset, order[rank::world].tolist()), batch_size=4):  # reported
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    optimizer.step()

dist.destroy_process_group()
