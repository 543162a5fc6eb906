"""Faulty: a stream deals its records out in turn, and one more record is one more batch."""

from collections.abc import Iterator

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset


class Shard(IterableDataset):
    def __init__(self, records: Dataset, index: int, count: int) -> None:
        self.records, self.index, self.count = records, index, count

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        for line in range(len(self.records)):
            if line % self.count == self.index:
                dense, click = self.records[line]
                yield {"dense": dense, "click": click}


dist.init_process_group("gloo")
world_size = dist.get_world_size()
torch.manual_seed(19)
logs = TensorDataset(torch.randn(336, 13), torch.rand(336).round())
stream = DataLoader(Shard(logs, dist.get_rank(), world_size), batch_size=24 // world_size)
ctr = DDP(torch.nn.Linear(13, 1))
optimizer = torch.optim.Adagrad(ctr.parameters(), lr=0.05)

for batch in stream:
    loss = F.binary_cross_entropy_with_logits(ctr(batch["dense"]).squeeze(1), batch["click"])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

dist.barrier()
dist.destroy_process_group()
