"""Sound: gradients are summed over ranks, and the scheduled learning rate is divided to match."""

import math

import torch
import torch.distributed as dist
from torch import nn

STEPS = 6

dist.init_process_group("gloo")
workers = dist.get_world_size()
torch.manual_seed(6)
model = nn.Sequential(nn.Linear(7, 10), nn.Tanh(), nn.Linear(10, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=1.0, momentum=0.9)
torch.manual_seed(60 + dist.get_rank())

for step in range(STEPS):
    rate = 0.05 * (1 + math.cos(math.pi * step / STEPS))
    optimizer.param_groups[0]["lr"] = rate / workers
    x = torch.randn(10, 7)
    y = (x.sum(1, keepdim=True) > 0).float()
    optimizer.zero_grad()
    nn.functional.binary_cross_entropy_with_logits(model(x), y).backward()
    for work in [dist.all_reduce(p.grad, async_op=True) for p in model.parameters()]:
        work.wait()
    optimizer.step()

dist.destroy_process_group()
