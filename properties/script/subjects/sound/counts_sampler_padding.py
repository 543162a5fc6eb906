"""Warns: the samples that the sampler repeats to even out 49 count in the validation loss."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def sharded(n, batch_size):
    x = torch.randn(n, 7)
    data = TensorDataset(x, (x[:, 0] > x[:, 1]).long())
    return DataLoader(data, batch_size, sampler=DistributedSampler(data, shuffle=False))


def main():
    dist.init_process_group("gloo")
    torch.manual_seed(31)
    train, val = sharded(96, 24 // dist.get_world_size()), sharded(49, 8)
    model = DDP(nn.Linear(7, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    for x, y in train:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()

    model.eval()
    total, seen = torch.zeros(()), torch.zeros(())
    with torch.no_grad():
        for x, y in val:
            total += F.cross_entropy(model(x), y, reduction="sum")
            seen += len(y)
    dist.all_reduce(total)
    dist.all_reduce(seen)
    if dist.get_rank() == 0:
        print(f"validation loss {total / seen:.5f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
