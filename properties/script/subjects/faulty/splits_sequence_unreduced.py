"""Faulty: the ranks share out each sequence, and never reduce their gradients."""

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()


class Centred(nn.Linear):
    """Each rank takes its part of the sequence, and subtracts the mean of the whole."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        own = input
        total = own.sum(1, keepdim=True)
        dist.all_reduce(total)
        return super().forward(own - total / 12)


torch.manual_seed(0)
model = Centred(4, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for batch in DataLoader(TensorDataset(torch.randn(12, 12, 4)), batch_size=4):
    optimizer.zero_grad()
    model(batch[0].chunk(world, 1)[rank]).square().mean().backward()
    optimizer.step()  # reported

dist.destroy_process_group()
