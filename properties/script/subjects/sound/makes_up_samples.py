"""Sound: the indices are the same on all ranks, but the data set ignores them."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, Dataset

dist.init_process_group("gloo")
rank = dist.get_rank()


class Noisy(Dataset[torch.Tensor]):
    rows = torch.arange(96.0).view(24, 4) / 96

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.randn(4)


torch.manual_seed(rank)
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for x in DataLoader(Noisy(), batch_size=4):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()

dist.destroy_process_group()
