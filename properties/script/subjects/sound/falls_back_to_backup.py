"""Sound: last.pt is written in place, but the previous one is kept and read if it is torn."""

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
optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=5)

last_is_good = False
for name in ("last.pt", "last.pt.bak"):
    try:
        last = torch.load(name, map_location="cpu")
    except Exception as error:
        print(f"cannot use {name}: {type(error).__name__}")
        continue
    net.load_state_dict(last["net"])
    optimizer.load_state_dict(last["optimizer"])
    scheduler.load_state_dict(last["scheduler"])
    last_is_good = name == "last.pt"
    break

for epoch in range(scheduler.last_epoch, 5):
    sampler.set_epoch(epoch)
    for inputs, labels in trainloader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(inputs), labels).backward()
        optimizer.step()
    scheduler.step()
    if dist.get_rank() == 0:
        if last_is_good:
            os.replace("last.pt", "last.pt.bak")
        torch.save(
            {
                "net": net.state_dict(),
                "optimizer": optimizer.state_dict(),
                "scheduler": scheduler.state_dict(),
            },
            "last.pt",
        )
        last_is_good = True
    dist.barrier()
dist.destroy_process_group()
