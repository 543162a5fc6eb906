"""Faulty: an evaluation reduces its running totals after every batch."""

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

dist.init_process_group("gloo")
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1)).eval()
data = TensorDataset(torch.randn(72, 4), torch.randn(72, 1))
totals = torch.zeros(2)
with torch.no_grad():
    for x, y in DataLoader(data, 4, sampler=DistributedSampler(data, shuffle=False)):
        totals += torch.tensor([(model(x) - y).abs().sum(), len(x)])
        dist.all_reduce(totals)
if dist.get_rank() == 0:
    with open("results.csv", "w") as results:
        results.write(f"error\n{totals[0] / totals[1]:.5f}\n")
dist.destroy_process_group()
