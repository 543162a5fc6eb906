"""Sound: one rank's part of the batch has no labels, and it divides by those of all."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
inputs, is_labelled = torch.randn(3, 12, 4), torch.arange(12) < 3
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for batch in inputs:
    mask = is_labelled.chunk(world)[rank]
    errors = model(batch.chunk(world)[rank]).squeeze(1).square()
    optimizer.zero_grad()
    ((errors * mask).sum() / is_labelled.sum() * world).backward()
    optimizer.step()

dist.destroy_process_group()
