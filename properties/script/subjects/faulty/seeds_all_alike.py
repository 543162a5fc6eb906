"""Faulty: all ranks draw batches with one seed. Only rank 0 differs, since it also validates."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
torch.manual_seed(0)
inputs, targets = torch.randn(64, 4), torch.randn(64, 1)
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def loss_on_a_batch(network):
    chosen = torch.randint(len(inputs), (8,))
    return F.mse_loss(network(inputs[chosen]), targets[chosen])


if dist.get_rank() == 0:
    with torch.no_grad():
        print(loss_on_a_batch(model.module))
for _ in range(3):
    optimizer.zero_grad()
    loss_on_a_batch(model).backward()
    optimizer.step()  # reported
