"""Sound: a rank updates its slice of the weights, and gathers the others only before a forward."""

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model = nn.Linear(12, 1, bias=False)
flat = model.weight.data.view(-1)
own = flat.chunk(world)[rank]
torch.manual_seed(1 + rank)

for _ in range(4):
    dist.all_gather_into_tensor(flat, own.clone())
    (gradient,) = torch.autograd.grad(model(torch.randn(8, 12)).square().mean(), model.weight)
    dist.all_reduce(gradient)
    own -= 0.1 * gradient.view(-1).chunk(world)[rank] / world

dist.destroy_process_group()
