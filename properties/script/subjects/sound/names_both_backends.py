"""Sound: the count is on the CPU, and the group has a backend for that too."""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


def main():
    local_rank = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(local_rank)
    dist.init_process_group("cpu:gloo,cuda:nccl")
    rank = dist.get_rank()
    torch.manual_seed(rank)
    model = DDP(nn.Linear(4, 1).cuda(), device_ids=[local_rank])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    for _ in range(3):
        x, y = torch.randn(8, 4).cuda(), torch.randn(8, 1).cuda()
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()

    total = torch.tensor(len(x))
    dist.all_reduce(total)
    print(rank, "samples in the last step", total.item())

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
