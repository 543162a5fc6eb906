"""Faulty: rank 0's weights replace the others', so their work is thrown away."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
torch.manual_seed(10 + rank)

for _ in range(3):
    optimizer.zero_grad()
    loss = F.mse_loss(model(torch.randn(8, 4)), torch.randn(8, 1))
    loss.backward()
    optimizer.step()  # reported
    for parameter in model.parameters():
        dist.broadcast(parameter.data, src=0)

dist.destroy_process_group()
