"""Faulty: with no sampler and one seed, every rank trains on the same batches."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, TensorDataset

dist.init_process_group("gloo")
torch.manual_seed(0)
dataset = TensorDataset(torch.randn(24, 4), torch.randn(24, 1))
loader = DataLoader(dataset, batch_size=8, shuffle=True)
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(2):
    for x, y in loader:  # reported
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()

dist.destroy_process_group()
