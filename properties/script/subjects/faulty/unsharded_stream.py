"""Faulty: every rank reads the whole of an iterable data set."""

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, IterableDataset


class Stream(IterableDataset):
    def __iter__(self):
        rows = np.random.default_rng(0).normal(size=(16, 5)).astype(np.float32)
        for row in rows:
            yield row[:4], row[4:]


def main():
    dist.init_process_group("gloo")
    loader = DataLoader(Stream(), batch_size=4)
    model = DDP(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    for x, y in loader:  # reported
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
