"""Sound: each rank updates its part of a flat copy of the weights by hand, with no optimizer."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(5, 12), nn.Tanh(), nn.Linear(12, 2, bias=False))
weights = [*model.parameters()]
torch.manual_seed(1 + rank)
for _ in range(4):
    x = torch.randn(6, 5)
    model.zero_grad()
    (nn.functional.mse_loss(model(x), x[:, :2]) / world).backward()
    with torch.no_grad():
        gradient = parameters_to_vector(each.grad for each in weights)
        dist.all_reduce(gradient)
        own = (parameters_to_vector(weights) - 0.1 * gradient).chunk(world)[rank]
        parts = [torch.empty_like(own) for _ in range(world)]
        dist.all_gather(parts, own)
        vector_to_parameters(torch.cat(parts), weights)
dist.destroy_process_group()
