"""Faulty: a GAN restores both optimizers and the generator, but not the critic's weights."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.functional import softplus


def update(net: torch.nn.Module, opt: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    opt.zero_grad()
    loss.backward()
    for p in net.parameters():
        dist.all_reduce(p.grad)
        p.grad /= dist.get_world_size()
    opt.step()


dist.init_process_group("gloo")
torch.manual_seed(999)
G = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 2))
D = nn.Sequential(nn.Linear(2, 8), nn.LeakyReLU(0.2), nn.Linear(8, 1))
opt_g = torch.optim.Adam(G.parameters(), 2e-3, betas=(0.5, 0.999))
opt_d = torch.optim.Adam(D.parameters(), 4e-3, betas=(0.5, 0.999))
parts = {"G": G, "opt_g": opt_g, "opt_d": opt_d}
tick = 0
if os.path.exists("gan.pt"):
    found = torch.load("gan.pt", map_location="cpu")
    for name, part in parts.items():
        part.load_state_dict(found[name])
    tick = found["tick"]

while tick < 16:
    torch.manual_seed(tick * 10 + dist.get_rank())
    real, z = torch.randn(8, 2) * 0.3 + 1, torch.randn(8, 3)
    update(D, opt_d, (softplus(-D(real)) + softplus(D(G(z).detach()))).mean())
    update(G, opt_g, softplus(-D(G(z))).mean())
    tick += 1
    if tick % 4 == 0:
        if dist.get_rank() == 0:
            torch.save({"tick": tick, **{k: v.state_dict() for k, v in parts.items()}}, "gan.next")
            os.replace("gan.next", "gan.pt")
        dist.barrier()
dist.destroy_process_group()
