"""Faulty: set_device is never called, so every rank uses GPU 0."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("nccl")
torch.manual_seed(dist.get_rank())
model = DDP(nn.Linear(4, 1).cuda())  # reported
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(3):
    x, y = torch.randn(8, 4).cuda(), torch.randn(8, 1).cuda()
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    optimizer.step()

dist.destroy_process_group()
