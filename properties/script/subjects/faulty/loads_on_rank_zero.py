"""Faulty: rank 0 alone loads pretrained weights, after DDP's broadcast."""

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

if rank == 0:
    pretrained = {"weight": torch.full((1, 4), 0.25), "bias": torch.zeros(1)}
    model.module.load_state_dict(pretrained)

for _ in range(3):
    x, y = torch.randn(8, 4), torch.randn(8, 1)
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    optimizer.step()  # reported

dist.destroy_process_group()
