"""Sound: each rank trains a head of its own, which DDP is told to ignore."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
DDP._set_params_and_buffers_to_ignore_for_model(net, ["2.weight", "2.bias"])
model = DDP(net)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(3):
    x, y = torch.randn(8, 4), torch.randn(8, 1)
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    optimizer.step()

dist.destroy_process_group()
