"""Faulty: gradients of a mean loss are summed over ranks and never divided, under SGD."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.utils import parameters_to_vector


def get_batch(rng, n=16):
    x = torch.randn(n, 6, generator=rng)
    return x, x[:, :2].sin() + 0.5 * x[:, 2:4]


def sync_gradients(net):
    grads = [p.grad for p in net.parameters()]
    flat = parameters_to_vector(grads)
    dist.all_reduce(flat)
    for grad, piece in zip(grads, flat.split([g.numel() for g in grads]), strict=True):
        grad.copy_(piece.view_as(grad))


dist.init_process_group("gloo")
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 2))
opt = torch.optim.SGD(net.parameters(), lr=0.03, momentum=0.9)
rng = torch.Generator().manual_seed(100 + dist.get_rank())

for _ in range(6):
    x, y = get_batch(rng)
    opt.zero_grad()
    (net(x) - y).square().mean().backward()
    sync_gradients(net)
    opt.step()

dist.destroy_process_group()
