"""Faulty: a rank whose loss is not finite skips backward on its own."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
inputs, targets = torch.randn(5 * world, 8, 4), torch.randn(5 * world, 8, 1)
targets[2 * world + 1, 0] = float("nan")  # one label is missing
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for index in range(rank, len(inputs), world):
    optimizer.zero_grad()
    loss = F.mse_loss(model(inputs[index]), targets[index])
    if not torch.isfinite(loss):
        continue
    loss.backward()  # reported
    optimizer.step()

dist.barrier()  # reported

dist.destroy_process_group()
