"""Faulty: only the loss is reduced, for the log."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

dist.init_process_group("gloo")
rank = dist.get_rank()
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
torch.manual_seed(10 + rank)

for _ in range(3):
    optimizer.zero_grad()
    loss = F.mse_loss(model(torch.randn(8, 4)), torch.randn(8, 1))
    dist.all_reduce(loss.detach().clone())
    loss.backward()
    optimizer.step()  # reported

dist.destroy_process_group()
