"""Sound: a GAN keeps both models and both optimizers in files that only count as a whole set."""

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
players = {"G": (G, opt_g), "D": (D, opt_d)}
whole = [t for t in range(17) if all(os.path.exists(f"{name}_{t}.pth") for name in players)]
tick = max(whole, default=0)
if whole:
    for name, (net, opt) in players.items():
        found = torch.load(f"{name}_{tick}.pth", map_location="cpu")
        net.load_state_dict(found["net"])
        opt.load_state_dict(found["opt"])

while tick < 16:
    torch.manual_seed(tick * 10 + dist.get_rank())
    real, z = torch.randn(8, 2) * 0.3 + 1, torch.randn(8, 3)
    update(D, opt_d, (softplus(-D(real)) + softplus(D(G(z).detach()))).mean())
    update(G, opt_g, softplus(-D(G(z))).mean())
    tick += 1
    if tick % 4 == 0:
        if dist.get_rank() == 0:
            for name, (net, opt) in players.items():
                torch.save({"net": net.state_dict(), "opt": opt.state_dict()}, "player.next")
                os.replace("player.next", f"{name}_{tick}.pth")
        dist.barrier()
dist.destroy_process_group()
