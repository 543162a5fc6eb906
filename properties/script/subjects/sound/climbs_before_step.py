"""Sound: each rank climbs its own gradient for a second pass, and comes back before the step."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(3):
    x = torch.randn(8, 4)
    with model.no_sync():
        model(x).square().mean().backward()
    before = [parameter.data.clone() for parameter in model.parameters()]
    for parameter in model.parameters():
        parameter.data += 0.05 * parameter.grad
    optimizer.zero_grad()
    model(x).square().mean().backward()
    for parameter, old in zip(model.parameters(), before, strict=True):
        parameter.data.copy_(old)
    optimizer.step()
    optimizer.zero_grad()

dist.destroy_process_group()
