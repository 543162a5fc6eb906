"""Faulty: the saved position omits skipped batches, so a second restart in a row repeats data."""

import itertools
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(2)
    rows = [(x, x[:2].cumsum(0)) for x in torch.randn(192, 4)]
    sampler = DistributedSampler(rows, seed=2)
    loader = DataLoader(rows, batch_size=12 // dist.get_world_size(), sampler=sampler)
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.01)

    first_epoch = skip = step = 0
    if os.path.exists("progress.pt"):
        state = torch.load("progress.pt", map_location="cpu")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        first_epoch, skip, step = state["position"]

    for epoch in range(first_epoch, 2):
        sampler.set_epoch(epoch)
        for seen, (x, y) in enumerate(itertools.islice(loader, skip, None), start=1):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
            step += 1
            if step % 3 == 0:
                if dist.get_rank() == 0:
                    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                    torch.save(state | {"position": (epoch, seen, step)}, "progress.partial")
                    os.replace("progress.partial", "progress.pt")
                dist.barrier()
        skip = 0
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
