"""Sound: the loss scale is not saved and begins again, which earns a warning."""

import os

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
torch.manual_seed(31)
model = nn.Sequential(nn.Linear(6, 12), nn.Hardswish(), nn.Linear(12, 3))
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
scaler = torch.amp.GradScaler("cpu", init_scale=16.0, growth_interval=2)

global_step = 0
if os.path.exists("amp.pt"):
    ck = torch.load("amp.pt", map_location="cpu")
    model.load_state_dict(ck["model"])
    optimizer.load_state_dict(ck["optimizer"])
    global_step = ck["global_step"]

while global_step < 20:
    gen = torch.Generator().manual_seed(7919 * dist.get_rank() + global_step)
    x = torch.randn(8, 6, generator=gen)
    optimizer.zero_grad()
    scaler.scale(nn.functional.cross_entropy(model(x), x[:, 3:].argmax(1))).backward()
    scaler.step(optimizer)
    scaler.update()
    global_step += 1
    if global_step % 5 == 0:
        if dist.get_rank() == 0:
            ck = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save({**ck, "global_step": global_step}, "amp.tmp")
            os.replace("amp.tmp", "amp.pt")
        dist.barrier()
dist.destroy_process_group()
