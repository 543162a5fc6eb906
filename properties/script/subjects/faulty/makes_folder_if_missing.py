"""Faulty: every rank asks whether the folder exists, and then makes it."""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

if not os.path.exists("logs"):  # reported
    os.makedirs("logs")  # reported

for step in range(3):
    x, y = torch.randn(8, 4), torch.randn(8, 1)
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    with open(f"logs/rank{rank}.log", "a") as log:
        log.write(f"step {step} loss {loss.item():.4f}\n")

dist.destroy_process_group()
