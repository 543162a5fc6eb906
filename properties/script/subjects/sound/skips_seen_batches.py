"""Sound: saves in mid-epoch and at an epoch's end, and skips the batches that it has seen."""

import itertools
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(2)
    rows = [(x, x[:2].cumsum(0)) for x in torch.randn(144, 4)]
    sampler = DistributedSampler(rows, seed=2)
    loader = DataLoader(rows, batch_size=12 // dist.get_world_size(), sampler=sampler)
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
    )
    optimizer = torch.optim.Adam(model.parameters())
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.03, total_steps=2 * len(loader))
    parts = {"model": model, "optimizer": optimizer, "cycle": cycle}

    first_epoch = skip = 0
    if os.path.exists("progress.pt"):
        state = torch.load("progress.pt", map_location="cpu", weights_only=False)
        for name, part in parts.items():
            part.load_state_dict(state[name])
        first_epoch, skip = state["position"]

    for epoch in range(first_epoch, 2):
        sampler.set_epoch(epoch)
        for seen, (x, y) in enumerate(itertools.islice(loader, skip, None), start=skip + 1):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
            cycle.step()
            if seen % 4 == 0:
                if dist.get_rank() == 0:
                    state = {name: part.state_dict() for name, part in parts.items()}
                    torch.save(state | {"position": (epoch, seen)}, "progress.partial")
                    os.replace("progress.partial", "progress.pt")
                dist.barrier()
        skip = 0
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
