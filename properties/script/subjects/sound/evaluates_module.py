"""Sound: BatchNorm's buffers differ by rank, and rank 0 evaluates without the wrapper."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(rank)
    model = DDP(nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 1)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    for _ in range(3):
        x, y = torch.randn(8, 4), torch.randn(8, 1)
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()

    if rank == 0:
        model.eval()
        with torch.no_grad():
            predictions = model.module(torch.randn(8, 4))
        print("mean prediction", predictions.mean().item())
    dist.barrier()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
