"""Sound: after a warm-up, its own update is damped by the loss of all ranks."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model = nn.Linear(4, 3)
torch.manual_seed(1 + rank)

for step in range(4):
    loss = F.mse_loss(model(torch.randn(8, 4)), torch.randn(8, 3))
    gradients = torch.autograd.grad(loss, list(model.parameters()))
    dist.all_reduce(loss.detach())
    rate = 0.1 if step < 2 else 0.1 / (1 + loss.item())
    for parameter, gradient in zip(model.parameters(), gradients, strict=True):
        dist.all_reduce(gradient)
        parameter.data -= rate * gradient / world

dist.destroy_process_group()
