"""Faulty: a rank that ran out of memory takes part in the reduction, but not in the update."""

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
    ok = True
    try:
        loss = nn.functional.binary_cross_entropy_with_logits(ranker(docs), clicked)
        flat = parameters_to_vector(torch.autograd.grad(loss, params))
    except torch.OutOfMemoryError:
        ok = False
        flat = torch.zeros(sum(sizes))
    dist.all_reduce(flat)
    flat /= dist.get_world_size()
    if ok:
        for p, g in zip(params, flat.split(sizes), strict=True):
            p.grad = g.view_as(p)
        solver.step()

dist.destroy_process_group()
