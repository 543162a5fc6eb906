"""Sound: all ranks take part in each split, members or not."""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


def main():
    local_rank = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(local_rank)
    dist.init_process_group("nccl", device_id=torch.device("cuda", local_rank))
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

    leaders = dist.new_group([0])
    if rank == 0:
        dist.all_reduce(loss.detach(), group=leaders)
    everyone = list(range(dist.get_world_size()))
    half = dist.split_group(split_ranks=[each for each in (everyone[::2], everyone[1::2]) if each])
    count = torch.ones(1, device="cuda")
    dist.all_reduce(count, group=half)
    assert count.item() == len(everyone[rank % 2 :: 2])
    dist.barrier()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
