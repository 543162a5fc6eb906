"""Faulty: all ranks draw the same batches, which are objects of its own."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
rank = dist.get_rank()


@dataclass(slots=True)
class Batch:
    device: str
    rows: torch.Tensor


class Net(nn.Linear):
    def forward(self, batch: Any) -> torch.Tensor:
        return super().forward(F.dropout(batch.rows, 0.3))


model = DDP(Net(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
generator = torch.Generator().manual_seed(0)

for _ in range(3):
    optimizer.zero_grad()
    model(Batch(f"cpu:{rank}", torch.randn(8, 4, generator=generator))).square().mean().backward()
    optimizer.step()  # reported

dist.destroy_process_group()
