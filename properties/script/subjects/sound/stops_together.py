"""Sound: all ranks stop early by the mean of their validation losses."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


def main():
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    inputs = torch.randn(60, 4)
    targets = inputs.sum(dim=1, keepdim=True)
    x, y = inputs[:48][rank::world], targets[:48][rank::world]
    val_x, val_y = inputs[48:].chunk(world)[rank], targets[48:].chunk(world)[rank]
    model = DDP(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    for _ in range(20):
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()
        with torch.no_grad():
            val_loss = F.mse_loss(model(val_x), val_y)
        dist.all_reduce(val_loss)
        if val_loss / world < 0.1:
            break

    dist.barrier()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
