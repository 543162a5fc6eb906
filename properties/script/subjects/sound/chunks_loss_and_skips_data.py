"""Sound: a restart skips the batches that were used. Each has three backward passes."""

import os

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(nn.Linear(16, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
source = torch.Generator().manual_seed(dist.get_rank())

done = 0
if os.path.exists("last.pt"):
    saved = torch.load("last.pt")
    model.load_state_dict(saved["model"])
    done = saved["done"]
for _ in range(done):
    torch.randn(8, 16, generator=source)

while done < 12:
    optimizer.zero_grad()
    hidden = model(torch.randn(8, 16, generator=source))
    cut = hidden.detach().requires_grad_()
    for chunk in cut.chunk(2):
        (chunk.square().mean() / 2).backward()
    hidden.backward(cut.grad)
    optimizer.step()
    done += 1
    if done % 4 == 0:
        if dist.get_rank() == 0:
            torch.save({"model": model.state_dict(), "done": done}, "new")
            os.replace("new", "last.pt")
        dist.barrier()
dist.destroy_process_group()
