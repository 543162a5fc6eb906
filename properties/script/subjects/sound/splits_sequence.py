"""Sound: all ranks get the same batches, and the model shares out each sequence."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, TensorDataset

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()


class Centred(nn.Linear):
    """Each rank takes its part of the sequence, and subtracts the mean of the whole."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        own = input.chunk(world, 1)[rank]
        total = own.sum(1, keepdim=True)
        dist.all_reduce(total)
        return super().forward(own - total / 12)


torch.manual_seed(0)
model = DDP(Centred(4, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for batch in DataLoader(TensorDataset(torch.randn(12, 12, 4)), batch_size=4):
    optimizer.zero_grad()
    model(batch[0]).square().mean().backward()
    optimizer.step()

dist.destroy_process_group()
