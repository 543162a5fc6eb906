"""Sound: weights are broadcast, and gradients are reduced by hand in sorted order."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(rank)
model = nn.Sequential(*[nn.Linear(4, 4, bias=False) for _ in range(8)])
for parameter in model.parameters():
    dist.broadcast(parameter.data, src=0)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
parameters = dict(model.named_parameters())
trainable = {name for name, parameter in parameters.items() if parameter.requires_grad}

for _ in range(3):
    x, y = torch.randn(8, 4), torch.randn(8, 4)
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    for name in sorted(trainable):
        dist.all_reduce(parameters[name].grad)
        parameters[name].grad /= world
    optimizer.step()

dist.destroy_process_group()
