"""Sound: each sample is augmented three times, on three ranks if there are as many."""

from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, Dataset, Sampler

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()


class Noisy(Dataset[torch.Tensor]):
    rows = torch.arange(96.0).view(24, 4) / 96

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.rows[index] + 0.1 * torch.randn(4)


class Repeating(Sampler[int]):
    def __iter__(self) -> Iterator[int]:
        repeated = torch.arange(24).repeat_interleave(3)
        return iter(repeated[rank::world][: 48 // world].tolist())


torch.manual_seed(rank)
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for x in DataLoader(Noisy(), batch_size=4, sampler=Repeating()):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()

dist.destroy_process_group()
