"""Faulty: ranks write into a folder that rank 0 may not have made yet."""

import json
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(rank)
    model = DDP(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    for _ in range(3):
        x, y = torch.randn(8, 4), torch.randn(8, 1)
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()

    results = Path("results")
    if rank == 0:
        results.mkdir(exist_ok=True)  # reported
    metrics = json.dumps({"loss": loss.item()})
    (results / f"rank{rank}.json").write_text(metrics)  # reported
    dist.barrier()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
