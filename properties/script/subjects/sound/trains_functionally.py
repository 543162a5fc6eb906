"""Sound: torch.func makes the gradients, and every step makes new weights."""

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model = nn.Linear(4, 2)
weights = {name: each.detach() for name, each in model.named_parameters()}
torch.manual_seed(1 + rank)


def loss_of(weights: dict[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    return torch.func.functional_call(model, weights, (x,)).square().mean()


for _ in range(3):
    gradients = torch.func.grad(loss_of)(weights, torch.randn(8, 4))
    for gradient in gradients.values():
        dist.all_reduce(gradient)
    weights = {name: each - 0.1 * gradients[name] / world for name, each in weights.items()}

dist.destroy_process_group()
