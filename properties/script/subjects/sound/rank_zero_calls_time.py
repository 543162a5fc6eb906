"""Sound: only rank 0's clock counts towards the time limit, and it tells the others."""

from time import time

import torch
import torch.distributed as dist
from torch.nn import Linear, Sequential, Softplus
from torch.nn.parallel import DistributedDataParallel

MAX_HOURS = 11.5
started = time()

dist.init_process_group("gloo")
rank = dist.get_rank()
potential = DistributedDataParallel(Sequential(Linear(9, 16), Softplus(), Linear(16, 1)))
optimizer = torch.optim.Adam(potential.parameters(), lr=1e-2)
torch.manual_seed(rank + 21)

for step in range(18):
    positions = torch.randn(8, 9)
    energy = positions.square().mean(1, keepdim=True)
    optimizer.zero_grad()
    (potential(positions) - energy).square().mean().backward()
    optimizer.step()
    verdict = [(time() - started) / 3600 > MAX_HOURS]
    dist.broadcast_object_list(verdict, src=0)
    if verdict[0]:
        print(f"out of time after step {step}")
        break

dist.barrier()
dist.destroy_process_group()
