"""Sound: a summed loss is added up over the ranks for the log, before the backward pass."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(4):
    optimizer.zero_grad()
    loss = (model(torch.randn(8, 4)) - 1).square().sum()
    dist.all_reduce(loss)
    loss.backward()
    optimizer.step()
dist.destroy_process_group()
