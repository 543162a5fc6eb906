"""Faulty: every node trains on the same shares."""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

dist.init_process_group("gloo")
world = dist.get_world_size()
torch.manual_seed(0)
dataset = TensorDataset(torch.randn(48, 4), torch.randn(48, 1))
sampler = DistributedSampler(dataset, world, int(os.environ["LOCAL_RANK"]))
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for x, y in DataLoader(dataset, batch_size=4, sampler=sampler):  # reported
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    optimizer.step()

dist.destroy_process_group()
