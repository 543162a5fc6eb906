"""Sound: it reduces gradients at first, and later only averages the weights every other step."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
torch.manual_seed(10 + rank)

for step in range(7):
    optimizer.zero_grad()
    loss = F.mse_loss(model(torch.randn(8, 4)), torch.randn(8, 1))
    loss.backward()
    for parameter in model.parameters() if step < 2 else ():
        dist.all_reduce(parameter.grad)
        parameter.grad /= world
    optimizer.step()
    for parameter in model.parameters() if step in (3, 5) else ():
        dist.all_reduce(parameter.data)
        parameter.data /= world

dist.destroy_process_group()
