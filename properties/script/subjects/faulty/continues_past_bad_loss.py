"""Faulty: a rank whose loss is not finite moves on without the backward pass."""

import math

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

dist.init_process_group("gloo")
gen = torch.Generator().manual_seed(3)
features = torch.randn(168, 6, generator=gen)
data = TensorDataset(features, features[:, :3].argmax(1))
sampler = DistributedSampler(data)
loader = DataLoader(data, batch_size=24 // dist.get_world_size(), sampler=sampler)
net = DistributedDataParallel(nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 3)))
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9)

for epoch in range(2):
    sampler.set_epoch(epoch)
    for inputs, labels in loader:
        optimizer.zero_grad()
        loss = criterion(net(inputs), labels)
        if not math.isfinite(loss.item()):
            print(f"loss is {loss.item()}, skipping the batch")
            continue
        loss.backward()
        optimizer.step()
    dist.barrier()

dist.destroy_process_group()
