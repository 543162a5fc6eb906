"""Faulty: each rank replaces its own shard's file, so a crash leaves shards of different steps."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.optim import ZeroRedundancyOptimizer


def main() -> None:
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    mine = f"shard_{rank:02d}.pt"
    torch.manual_seed(33)
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2))
    opt = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.05, momentum=0.9)
    step = torch.tensor(0)
    present = torch.tensor(int(os.path.exists(mine)))
    dist.all_reduce(present, dist.ReduceOp.MIN)
    if present:
        shard = torch.load(mine, map_location="cpu")
        model.load_state_dict(shard["model"])
        opt.optim.load_state_dict(shard["momentum"])
        step = shard["step"]
    dist.broadcast(step, 0)
    ddp = nn.parallel.DistributedDataParallel(model)

    for i in range(int(step), 16):
        x = torch.randn(8, 4, generator=torch.Generator().manual_seed(i * 16 + rank))
        opt.zero_grad()
        nn.functional.mse_loss(ddp(x), x[:, :2] - x[:, 2:]).backward()
        opt.step()
        if i % 4 == 3:
            shard = {
                "model": model.state_dict(),
                "momentum": opt.optim.state_dict(),
                "step": torch.tensor(i + 1),
            }
            torch.save(shard, mine + ".tmp")
            os.replace(mine + ".tmp", mine)
            dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
