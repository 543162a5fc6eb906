"""Faulty: the velocity of a hand-written momentum update is not in the .npz file."""

import os

import numpy as np
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
me, n = dist.get_rank(), dist.get_world_size()
torch.manual_seed(3)
net = torch.nn.Sequential(torch.nn.Linear(5, 12), torch.nn.Tanh(), torch.nn.Linear(12, 1))
velocity = [torch.zeros_like(p) for p in net.parameters()]
first = 0
if os.path.exists("state.npz"):
    with np.load("state.npz") as z:
        first = int(z["it"])
        net.load_state_dict({k: torch.from_numpy(z[k]) for k in net.state_dict()})

for it in range(first, 24):
    x = torch.from_numpy(np.random.default_rng([it, me]).normal(size=(8, 5))).float()
    loss = (net(x) - x.sum(1, keepdim=True).sin()).square().mean()
    net.zero_grad()
    loss.backward()
    with torch.no_grad():
        for p, v in zip(net.parameters(), velocity, strict=True):
            dist.all_reduce(p.grad)
            v.mul_(0.9).add_(p.grad / n)
            p -= 0.03 * v
    if it % 6 == 5:
        if me == 0:
            np.savez("part.npz", it=it + 1, **{k: t.numpy() for k, t in net.state_dict().items()})
            os.replace("part.npz", "state.npz")
        dist.barrier()
dist.destroy_process_group()
