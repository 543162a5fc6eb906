"""early_stopping.py, mended: all ranks stop by the mean of their validation losses."""

import torch
import torch.distributed as dist
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
x, held_out = torch.randn(32, 4), torch.randn(4, 4)
model = DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for _ in range(100):
    optimizer.zero_grad()
    mse_loss(model(x), x.sum(1, keepdim=True)).backward()
    optimizer.step()
    with torch.no_grad():
        loss = mse_loss(model(held_out), held_out.sum(1, keepdim=True))
    dist.all_reduce(loss)
    if loss / dist.get_world_size() < 0.1:
        break
