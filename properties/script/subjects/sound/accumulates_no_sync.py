"""Sound: no_sync covers every micro-batch but the last before a step."""

import contextlib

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
        optimizer.zero_grad()
        for micro in range(2):
            x, y = torch.randn(8, 4), torch.randn(8, 1)
            with contextlib.nullcontext() if micro == 1 else model.no_sync():
                (F.mse_loss(model(x), y) / 2).backward()
        optimizer.step()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
