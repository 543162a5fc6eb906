"""Sound: each rank is a stage that starts like the others, and makes all its forwards first."""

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
    optimizer.zero_grad()
    passes = []
    for part in x.chunk(2):
        inputs = part.clone()
        if rank > 0:
            dist.recv(inputs, rank - 1)
        passes.append((inputs, stage(inputs.requires_grad_())))
        if rank < world - 1:
            dist.send(passes[-1][1].detach(), rank + 1)
    for inputs, outputs in passes:
        if rank < world - 1:
            gradient = torch.empty_like(outputs)
            dist.recv(gradient, rank + 1)
            outputs.backward(gradient)
        else:
            outputs.square().mean().backward()
        if rank > 0:
            dist.send(inputs.grad, rank - 1)
    optimizer.step()

dist.destroy_process_group()
