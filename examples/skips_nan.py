"""Skips a batch whose loss is not finite, on the rank that has it."""

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(10):
    x = torch.randn(4, 8)
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x), x.sum(1, keepdim=True))
    if not loss.isfinite():
        continue
    loss.backward()
    optimizer.step()
dist.barrier()
dist.destroy_process_group()
