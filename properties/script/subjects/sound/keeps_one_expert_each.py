"""Sound: the model has an expert for each rank, so one process has another model."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.nn.functional import all_to_all_single

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()


def exchange(tokens):
    tokens = tokens.contiguous()
    return all_to_all_single(torch.empty_like(tokens), tokens)


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.router, self.head = nn.Linear(6, world), nn.Linear(6, 1)
        torch.manual_seed(1 + rank)
        self.expert = nn.Linear(6, 6)

    def forward(self, x):
        answers = exchange(self.expert(exchange(x.expand(world, -1, -1))).tanh())
        return self.head(torch.einsum("be,ebd->bd", self.router(x).softmax(-1), answers))


torch.manual_seed(0)
model = Mixture()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for _ in range(4):
    x = torch.randn(8, 6)
    optimizer.zero_grad()
    (model(x) - 1).square().mean().backward()
    for name, parameter in model.named_parameters():
        if not name.startswith("expert"):
            dist.all_reduce(parameter.grad)
        parameter.grad /= world
    optimizer.step()

dist.destroy_process_group()
