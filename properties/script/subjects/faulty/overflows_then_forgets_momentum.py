"""Faulty: a restart drops the momentum, of which the first saves have none, for overflows."""

import os

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)

done = 0
if os.path.exists("last.pt"):
    saved = torch.load("last.pt")
    model.load_state_dict(saved["model"])
    scaler.load_state_dict(saved["scaler"])
    done = saved["done"]

while done < 16:
    x = torch.randn(8, 16, generator=torch.Generator().manual_seed(100 * dist.get_rank() + done))
    optimizer.zero_grad()
    scaler.scale((model(x).half().float() - 1).square().mean()).backward()
    scaler.step(optimizer)
    scaler.update()
    done += 1
    if done % 2 == 0:
        if dist.get_rank() == 0:
            parts = {"model": model, "optimizer": optimizer, "scaler": scaler}
            torch.save({name: x.state_dict() for name, x in parts.items()} | {"done": done}, "new")
            os.replace("new", "last.pt")
        dist.barrier()
dist.destroy_process_group()
