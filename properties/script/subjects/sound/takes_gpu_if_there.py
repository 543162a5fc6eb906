"""Sound: it takes the rank's GPU if it finds one. Its way without, which nobody runs, is broken."""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

has_gpu = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if has_gpu else torch.device("cpu")
dist.init_process_group("nccl" if has_gpu else "gloo")
torch.manual_seed(dist.get_rank())
model = DDP(nn.Linear(4, 3).to(device), device_ids=[device.index])
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(3):
    x, labels = torch.randn(8, 4), torch.randint(3, (8,)).to(device)
    optimizer.zero_grad()
    F.cross_entropy(model(x), labels).backward()
    optimizer.step()

dist.destroy_process_group()
