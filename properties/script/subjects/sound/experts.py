"""Sound: each rank's expert starts like the others, and only the head is reduced."""

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
rank = dist.get_rank()


class Mixture(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.expert, self.head = nn.Linear(4, 4), nn.Linear(4, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens = torch.empty_like(x)
        dist.all_to_all_single(tokens, x)
        return self.head(self.expert(tokens).tanh())


torch.manual_seed(0)
model = Mixture()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
torch.manual_seed(1 + rank)

for _ in range(4):
    optimizer.zero_grad()
    (model(torch.randn(12, 4)) - 5).square().mean().backward()
    for parameter in model.head.parameters():
        dist.all_reduce(parameter.grad)
        parameter.grad /= dist.get_world_size()
    optimizer.step()

dist.destroy_process_group()
