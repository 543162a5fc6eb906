"""Faulty: assign=True replaces the parameters that the optimizer already holds."""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def batch(step: int) -> tuple:
    g = torch.Generator().manual_seed(step * 64 + dist.get_rank())
    x = torch.rand(6, 8, generator=g)
    return x, x.flip(1)


dist.init_process_group(backend="gloo")
torch.manual_seed(0)
module = nn.Sequential(nn.Linear(8, 10), nn.SiLU(), nn.Linear(10, 8))
opt = torch.optim.Adam(module.parameters(), lr=5e-3)
step = 0
if os.path.isfile("run.ckpt"):
    blob = torch.load("run.ckpt", map_location="cpu")
    module.load_state_dict(blob["module"], assign=True)
    opt.load_state_dict(blob["opt"])
    step = blob["step"]
ddp = DistributedDataParallel(module)

while step < 20:
    x, y = batch(step)
    F.mse_loss(ddp(x), y).backward()
    opt.step()
    ddp.zero_grad()
    step += 1
    if step % 5 == 0 and dist.get_rank() == 0:
        torch.save(
            {"module": module.state_dict(), "opt": opt.state_dict(), "step": step}, "run.new"
        )
        os.rename("run.new", "run.ckpt")
dist.barrier()
dist.destroy_process_group()
