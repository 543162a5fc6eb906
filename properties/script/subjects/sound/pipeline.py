"""Sound: each rank is a stage, and all stages start with the same weights."""

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
stage = nn.Linear(4, 4)
optimizer = torch.optim.SGD(stage.parameters(), lr=0.1)

for (x,) in DataLoader(TensorDataset(torch.randn(12, 4)), batch_size=4):
    if rank > 0:
        dist.recv(x, rank - 1)
    y = stage(x.requires_grad_())
    optimizer.zero_grad()
    if rank < world - 1:
        dist.send(y.detach(), rank + 1)
        gradient = torch.empty_like(y)
        dist.recv(gradient, rank + 1)
        y.backward(gradient)
    else:
        y.square().mean().backward()
    if rank > 0:
        dist.send(x.grad, rank - 1)
    optimizer.step()

dist.destroy_process_group()
