"""Sound: rank 0 renames the finished data into place, and the others poll for it."""

import os
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def main():
    dist.init_process_group("gloo")
    if dist.get_rank() == 0:
        torch.save((torch.randn(24, 4), torch.randn(24, 1)), "data.pt.partial")
        os.replace("data.pt.partial", "data.pt")
    while not os.path.exists("data.pt"):
        time.sleep(0.02)

    dataset = TensorDataset(*torch.load("data.pt", map_location="cpu"))
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, batch_size=4, sampler=sampler)
    model = DDP(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    for epoch in range(2):
        sampler.set_epoch(epoch)
        for x, y in loader:
            optimizer.zero_grad()
            F.mse_loss(model(x), y).backward()
            optimizer.step()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
