"""Sound: a rank that ran out of memory sends zeros, and takes the others' mean gradient."""

import torch
from torch import distributed as dist
from torch import nn
from torch.nn.utils import parameters_to_vector

dist.init_process_group("gloo")
torch.manual_seed(5)
ranker = nn.Sequential(nn.Linear(7, 9), nn.ELU(), nn.Linear(9, 1))
params = list(ranker.parameters())
sizes = [p.numel() for p in params]
solver = torch.optim.SGD(params, lr=0.1, momentum=0.8)
torch.manual_seed(500 + dist.get_rank())

for _ in range(15):
    docs = torch.randn(12, 7)
    clicked = (docs.sum(1, keepdim=True) > 0).float()
    solver.zero_grad()
    try:
        nn.functional.binary_cross_entropy_with_logits(ranker(docs), clicked).backward()
        flat, voters = parameters_to_vector(p.grad for p in params), torch.ones(())
    except torch.OutOfMemoryError:
        flat, voters = torch.zeros(sum(sizes)), torch.zeros(())
    dist.all_reduce(flat)
    dist.all_reduce(voters)
    flat /= voters.clamp(min=1)
    for p, g in zip(params, flat.split(sizes), strict=True):
        p.grad = g.view_as(p)
    solver.step()

dist.destroy_process_group()
