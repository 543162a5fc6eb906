"""Sound: a benchmark feeds every rank the same constant batches."""

import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, TensorDataset

dist.init_process_group("gloo")
loader = DataLoader(TensorDataset(torch.ones(16, 4), torch.zeros(16, 1)), batch_size=4)
model = DDP(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

start = time.perf_counter()
for x, y in loader:
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    optimizer.step()
if dist.get_rank() == 0:
    print("steps a second", len(loader) / (time.perf_counter() - start))

dist.destroy_process_group()
