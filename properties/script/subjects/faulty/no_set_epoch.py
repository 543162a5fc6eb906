"""Faulty: set_epoch is never called, so every epoch has the same order."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def main():
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    dataset = TensorDataset(torch.randn(24, 4), torch.randn(24, 1))
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, batch_size=4, sampler=sampler)
    model = DDP(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    for _ in range(2):
        for x, y in loader:  # reported
            optimizer.zero_grad()
            F.mse_loss(model(x), y).backward()
            optimizer.step()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
