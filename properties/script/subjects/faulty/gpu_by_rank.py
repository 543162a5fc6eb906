"""Faulty: the GPU is chosen by the global rank, not by LOCAL_RANK."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


def main():
    dist.init_process_group("nccl")
    rank = dist.get_rank()
    torch.cuda.set_device(rank)  # reported
    torch.manual_seed(rank)
    model = DDP(nn.Linear(4, 1).cuda(), device_ids=[rank])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    for _ in range(3):
        x, y = torch.randn(8, 4).cuda(), torch.randn(8, 1).cuda()
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
