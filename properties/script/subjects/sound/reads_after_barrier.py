"""Sound: barriers order the checkpoint's write, its reads and its removal."""

import os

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
        F.mse_loss(model(x), y).backward()
        optimizer.step()

    if rank == 0:
        torch.save(model.module.state_dict(), "checkpoint.pt")
    dist.barrier()
    state = torch.load("checkpoint.pt", map_location="cpu")
    model.module.load_state_dict(state)
    dist.barrier()
    if rank == 0:
        os.remove("checkpoint.pt")

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
