"""Sound: every rank makes the folder with exist_ok and appends to one log."""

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

os.makedirs("logs/run", exist_ok=True)

for step in range(3):
    x, y = torch.randn(8, 4), torch.randn(8, 1)
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    with open("logs/run/train.log", "a") as log:
        log.write(f"rank {rank} step {step} loss {loss.item():.4f}\n")

dist.destroy_process_group()
