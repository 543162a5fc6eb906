"""Faulty: the model is on the rank's GPU, but with no set_device `.cuda()` means GPU 0."""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

gpu = int(os.environ["LOCAL_RANK"])
dist.init_process_group("nccl")
torch.manual_seed(dist.get_rank())
model = DDP(nn.Linear(4, 3).to(gpu), device_ids=[gpu])
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(3):
    x, labels = torch.randn(8, 4), torch.randint(3, (8,)).cuda()
    optimizer.zero_grad()
    F.cross_entropy(model(x), labels).backward()  # reported
    optimizer.step()

dist.destroy_process_group()
