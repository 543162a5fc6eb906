"""Faulty: a rank retries its forward pass, so DDP broadcasts BatchNorm's buffers once more."""

import gc

import torch
import torch.distributed as dist
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.data.distributed import DistributedSampler


def forward_with_retry(model: nn.Module, images: torch.Tensor) -> torch.Tensor:
    try:
        return model(images)
    except RuntimeError as err:
        if "out of memory" not in str(err).lower():
            raise
    gc.collect()
    torch.cuda.empty_cache()
    return model(images)


dist.init_process_group("gloo")
torch.manual_seed(2)
trainset = TensorDataset(torch.randn(168, 3, 5, 5), torch.randint(5, (168,)))
sampler = DistributedSampler(trainset)
trainloader = DataLoader(trainset, 24 // dist.get_world_size(), sampler=sampler, drop_last=True)
net = nn.Sequential(
    nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(36, 5)
)
net = nn.parallel.DistributedDataParallel(net)
optimizer = torch.optim.SGD(net.parameters(), lr=0.03, momentum=0.9, weight_decay=5e-4)

for epoch in range(2):
    sampler.set_epoch(epoch)
    for images, targets in trainloader:
        loss = nn.functional.cross_entropy(forward_with_retry(net, images), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

dist.destroy_process_group()
