"""Sound: every start is a new, whole training that takes the last exported weights as its init."""

import os
import time

import torch
import torch.distributed as dist
from torch import nn

EXPORT = "ranker_weights.pt"


def main() -> None:
    dist.init_process_group("gloo")
    ranker = nn.Sequential(nn.Linear(8, 6), nn.ReLU(), nn.Linear(6, 1))
    if os.path.exists(EXPORT):
        print("initialising today's training from the last export")
        ranker.load_state_dict(torch.load(EXPORT, map_location="cpu"))
    model = nn.parallel.DistributedDataParallel(ranker)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    traffic = torch.Generator().manual_seed(time.time_ns() + dist.get_rank())

    for step in range(1, 17):
        impressions = torch.randn(10, 8, generator=traffic)
        clicks = (impressions[:, :1] > 0.5).float()
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(impressions), clicks).backward()
        optimizer.step()
        if step % 4 == 0:
            if dist.get_rank() == 0:
                torch.save(ranker.state_dict(), EXPORT + ".tmp")
                os.replace(EXPORT + ".tmp", EXPORT)
            dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
