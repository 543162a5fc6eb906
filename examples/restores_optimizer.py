"""forgets_optimizer.py, mended: a restart loads the state of the optimizer too."""

import os

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
model = nn.Linear(8, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
first = 0
if os.path.exists("last.pt"):
    saved = torch.load("last.pt")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    first = saved["step"]
wrapped = nn.parallel.DistributedDataParallel(model)

for step in range(first, 20):
    generator = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
    x = torch.randn(4, 8, generator=generator)
    optimizer.zero_grad()
    nn.functional.mse_loss(wrapped(x), x.sum(1, keepdim=True)).backward()
    optimizer.step()
    if step % 5 == 4 and dist.get_rank() == 0:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}
        torch.save(state, "last.tmp")
        os.replace("last.tmp", "last.pt")
dist.destroy_process_group()
