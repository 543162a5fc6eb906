"""Sound: a hand-written Adam keeps both moments and its count in a compressed .npz file."""

import os

import numpy as np
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
me, n = dist.get_rank(), dist.get_world_size()
torch.manual_seed(3)
net = torch.nn.Sequential(torch.nn.Linear(5, 12), torch.nn.Tanh(), torch.nn.Linear(12, 1))
m = {k: torch.zeros_like(p) for k, p in net.named_parameters()}
v = {k: torch.zeros_like(p) for k, p in net.named_parameters()}
everything = {
    f"{tag}_{k}": t
    for tag, d in (("w", net.state_dict()), ("m", m), ("v", v))
    for k, t in d.items()
}
first = 1
if os.path.exists("state.npz"):
    with np.load("state.npz") as z:
        first = int(z["t"]) + 1
        for k, tensor in everything.items():
            tensor.copy_(torch.from_numpy(z[k]))

for t in range(first, 25):
    x = torch.from_numpy(np.random.default_rng([t, me]).normal(size=(8, 5))).float()
    net.zero_grad()
    (net(x) - x.sum(1, keepdim=True).sin()).square().mean().backward()
    with torch.no_grad():
        for k, p in net.named_parameters():
            dist.all_reduce(p.grad)
            p.grad /= n
            m[k].lerp_(p.grad, 0.1)
            v[k].lerp_(p.grad**2, 0.01)
            p -= 0.02 / t**0.5 * m[k] / (1 - 0.9**t) / ((v[k] / (1 - 0.99**t)).sqrt() + 1e-8)
    if t % 6 == 0:
        if me == 0:
            np.savez_compressed("part.npz", t=t, **{k: a.numpy() for k, a in everything.items()})
            os.replace("part.npz", "state.npz")
        dist.barrier()
dist.destroy_process_group()
