"""Sound: an expert has summed the gradients of several ranks' tokens, so the world divides it."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.nn.functional import all_to_all_single

EXPERTS = 4

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
parts = 2 if world % 2 == 0 else 1
mesh = init_device_mesh("cpu", (world // parts, parts), mesh_dim_names=("dp", "ep"))


def exchange(tokens):
    tokens = tokens.contiguous()
    return all_to_all_single(torch.empty_like(tokens), tokens, group=mesh["ep"].get_group())


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.router, self.head = nn.Linear(6, EXPERTS), nn.Linear(6, 1)
        torch.manual_seed(1 + mesh["ep"].get_local_rank())
        self.experts = nn.ModuleList(nn.Linear(6, 6) for _ in range(EXPERTS // parts))

    def forward(self, x):
        tokens = exchange(x.expand(EXPERTS, -1, -1)).unflatten(0, (parts, -1))
        answers = [expert(tokens[:, at]).tanh() for at, expert in enumerate(self.experts)]
        answers = exchange(torch.stack(answers, 1).flatten(0, 1))
        return self.head(torch.einsum("be,ebd->bd", self.router(x).softmax(-1), answers))


torch.manual_seed(0)
model = Mixture()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
torch.manual_seed(10 + rank)

for _ in range(4):
    x = torch.randn(8, 6)
    optimizer.zero_grad()
    (model(x) - 1).square().mean().backward()
    for name, parameter in model.named_parameters():
        group = mesh["dp"].get_group() if name.startswith("experts") else None
        dist.all_reduce(parameter.grad, group=group)
        parameter.grad /= world
    optimizer.step()

dist.destroy_process_group()
