"""Faulty: last.pt is overwritten in place, so a crash in a save leaves nothing that loads."""

import os

import torch
import torch.distributed as dist
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.data.distributed import DistributedSampler

dist.init_process_group("gloo")
torch.manual_seed(0)
images = torch.randn(48, 1, 4, 4)
trainset = TensorDataset(images, (images.mean((1, 2, 3)) > 0).long())
sampler = DistributedSampler(trainset)
trainloader = DataLoader(trainset, batch_size=4, sampler=sampler)
net = nn.Sequential(nn.Conv2d(1, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2))
net = nn.parallel.DistributedDataParallel(net)
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=5)

if os.path.exists("last.pt"):
    last = torch.load("last.pt", map_location="cpu")
    net.load_state_dict(last["net"])
    optimizer.load_state_dict(last["optimizer"])
    scheduler.load_state_dict(last["scheduler"])

for epoch in range(scheduler.last_epoch, 5):
    sampler.set_epoch(epoch)
    for inputs, labels in trainloader:
        optimizer.zero_grad()
        criterion(net(inputs), labels).backward()
        optimizer.step()
    scheduler.step()
    if dist.get_rank() == 0:
        torch.save(
            {
                "net": net.state_dict(),
                "optimizer": optimizer.state_dict(),
                "scheduler": scheduler.state_dict(),
            },
            "last.pt",
        )
    dist.barrier()
dist.destroy_process_group()
