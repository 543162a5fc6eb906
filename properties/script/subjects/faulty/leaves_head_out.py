"""Faulty: the head is trained, and DDP knows nothing of it."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)
body, head = DDP(nn.Linear(4, 4)), nn.Linear(4, 1)
optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)

for _ in range(3):
    optimizer.zero_grad()
    F.mse_loss(head(body(torch.randn(8, 4))), torch.randn(8, 1)).backward()
    optimizer.step()  # reported

dist.destroy_process_group()
