"""Faulty: only rank 0's share of the ZeRO state is kept, so the other ranks lose their moments."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.optim import ZeroRedundancyOptimizer


def run(rank: int) -> None:
    torch.manual_seed(21)
    layers = [m for _ in range(4) for m in (nn.Linear(6, 6), nn.Tanh())]
    net = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
    zero = ZeroRedundancyOptimizer(net.parameters(), torch.optim.Adam, lr=0.01)
    begin = 0
    if os.path.exists("zero.pt"):
        payload = torch.load("zero.pt", map_location="cpu")
        net.module.load_state_dict(payload["weights"])
        begin = payload["updates"]
        if rank == 0:
            zero.optim.load_state_dict(payload["adam"])

    for update in range(begin, 15):
        x = torch.randn(8, 6, generator=torch.Generator().manual_seed(update << 8 | rank))
        zero.zero_grad()
        nn.functional.mse_loss(net(x), x.cos()).backward()
        zero.step()
        if update % 3 == 2:
            if rank == 0:
                payload = {
                    "weights": net.module.state_dict(),
                    "adam": zero.optim.state_dict(),
                    "updates": update + 1,
                }
                torch.save(payload, "zero.writing")
                os.replace("zero.writing", "zero.pt")
            dist.barrier()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    run(dist.get_rank())
    dist.destroy_process_group()
