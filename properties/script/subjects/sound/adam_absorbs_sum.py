"""Warns: hooks sum the gradients of a mean loss, a constant factor under Adam with no clipping."""

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(5, 12), nn.ReLU(), nn.Linear(12, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)


def reduce_gradient(parameter):
    dist.all_reduce(parameter.grad)


for parameter in model.parameters():
    parameter.register_post_accumulate_grad_hook(reduce_gradient)

stream = torch.Generator().manual_seed(10 + dist.get_rank())
for _ in range(5):
    x = torch.randn(12, 5, generator=stream)
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x), x[:, :2].abs()).backward()
    optimizer.step()

dist.destroy_process_group()
