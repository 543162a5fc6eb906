"""Sound: the shards of one layer start equal, and all ranks get the same batches."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

dist.init_process_group("gloo")


class Parallel(nn.Sequential):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        part = super().forward(input)
        whole = part.detach().clone()
        dist.all_reduce(whole)
        return part + (whole - part.detach())


torch.manual_seed(0)
model = Parallel(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 1, bias=False))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

for _ in range(4):
    optimizer.zero_grad()
    F.mse_loss(model(torch.randn(8, 4)), torch.randn(8, 1)).backward()
    optimizer.step()

dist.destroy_process_group()
