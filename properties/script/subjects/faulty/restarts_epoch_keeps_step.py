"""Faulty: after a mid-epoch save the step goes on but the unshuffled data starts again."""

import os
from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

TOTAL, EVERY = 24, 4


def forever(loader: DataLoader) -> Iterator:
    while True:
        yield from loader


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(4)
    series = torch.randn(144, 9).cumsum(1) / 3
    windows = TensorDataset(series[:, :8], series[:, 8:])
    loader = DataLoader(
        windows,
        batch_size=12 // dist.get_world_size(),
        sampler=DistributedSampler(windows, shuffle=False),
    )
    model = nn.parallel.DistributedDataParallel(nn.Linear(8, 1))
    opt = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.8)
    sched = torch.optim.lr_scheduler.StepLR(opt, 6, 0.5)
    if os.path.exists("forecast.pt"):
        states = torch.load("forecast.pt", map_location="cpu")
        for obj, state in zip((model, opt, sched), states, strict=True):
            obj.load_state_dict(state)

    batches = forever(loader)
    for step in range(sched.last_epoch, TOTAL):
        past, future = next(batches)
        opt.zero_grad()
        nn.functional.huber_loss(model(past), future).backward()
        opt.step()
        sched.step()
        if (step + 1) % EVERY == 0:
            if dist.get_rank() == 0:
                torch.save([obj.state_dict() for obj in (model, opt, sched)], "forecast.tmp")
                os.replace("forecast.tmp", "forecast.pt")
            dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
