"""Faulty: each rank decides by its own clock when to wait for the hourly checkpoint."""

from datetime import datetime, timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class TimedCheckpoint:
    def __init__(self, interval: timedelta) -> None:
        self.interval = interval
        self.last = datetime.now()

    def on_batch_end(self, model: nn.Module) -> None:
        if datetime.now() - self.last < self.interval:
            return
        if dist.get_rank() == 0:
            torch.save(model.state_dict(), "hourly.pt")
        dist.barrier()
        self.last = datetime.now()


def fit() -> None:
    torch.manual_seed(4)
    table = TensorDataset(torch.randn(168, 10), torch.rand(168, 1))
    sampler = DistributedSampler(table)
    loader = DataLoader(table, batch_size=24 // dist.get_world_size(), sampler=sampler)
    core = nn.Sequential(nn.Linear(10, 8), nn.ReLU(), nn.Linear(8, 1))
    model = nn.parallel.DistributedDataParallel(core)
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.05)
    callback = TimedCheckpoint(timedelta(hours=1))
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for rows, price in loader:
            nn.functional.huber_loss(model(rows), price).backward()
            optimizer.step()
            optimizer.zero_grad()
            callback.on_batch_end(core)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    fit()
    dist.destroy_process_group()
