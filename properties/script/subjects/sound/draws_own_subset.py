"""Sound: each rank draws a random subset, by design, so the subsets overlap."""

from collections.abc import Iterator

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class Subsets(DistributedSampler[int]):
    def __iter__(self) -> Iterator[int]:
        generator = torch.Generator().manual_seed(self.epoch * self.num_replicas + self.rank)
        return iter(torch.randperm(25, generator=generator)[: len(self)].tolist())


dist.init_process_group("gloo")
torch.manual_seed(0)
dataset = TensorDataset(torch.randn(25, 4), torch.randn(25, 1))
sampler = Subsets(dataset)
loader = DataLoader(dataset, batch_size=4, sampler=sampler)
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for epoch in range(2):
    sampler.set_epoch(epoch)
    for x, y in loader:
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()

dist.destroy_process_group()
