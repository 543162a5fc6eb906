"""Sound: the others wait in a broadcast while rank 0 computes a statistic."""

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

scale = torch.zeros(())
if rank == 0:
    count = 2_000_000
    scale += (sum((index % 7) ** 2 for index in range(count)) / count) ** 0.5
dist.broadcast(scale, src=0)

for _ in range(3):
    x, y = torch.randn(8, 4) / scale, torch.randn(8, 1)
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    optimizer.step()

dist.destroy_process_group()
