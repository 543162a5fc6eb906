"""Faulty: each rank's sampler has its own seed, so the shares overlap."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

dist.init_process_group("gloo")
torch.manual_seed(0)
dataset = TensorDataset(torch.randn(25, 4), torch.randn(25, 1))
sampler = DistributedSampler(dataset, seed=dist.get_rank())
loader = DataLoader(dataset, batch_size=4, sampler=sampler)
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for epoch in range(2):
    sampler.set_epoch(epoch)
    for x, y in loader:  # reported
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()

dist.destroy_process_group()
