"""Sound: all ranks skip backward when the loss of any is not finite."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
inputs, targets = torch.randn(5 * world, 8, 4), torch.randn(5 * world, 8, 1)
targets[2 * world + 1, 0] = float("nan")  # one label is missing
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for index in range(rank, len(inputs), world):
    optimizer.zero_grad()
    loss = F.mse_loss(model(inputs[index]), targets[index])
    bad = (~torch.isfinite(loss)).int()
    dist.all_reduce(bad, op=dist.ReduceOp.MAX)
    if bad:
        continue
    loss.backward()
    optimizer.step()

dist.barrier()

dist.destroy_process_group()
