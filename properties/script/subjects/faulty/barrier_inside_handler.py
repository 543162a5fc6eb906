"""Faulty: the SIGTERM handler waits at a barrier while other ranks are still reducing."""

import signal
import sys
from types import FrameType

import numpy as np
import torch
import torch.distributed as dist


def main() -> None:
    dist.init_process_group("gloo")
    rank, nprocs = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    probe = torch.nn.Linear(12, 3)
    opt = torch.optim.SGD(probe.parameters(), lr=0.2)

    def preempted(signum: int, frame: FrameType | None) -> None:
        if rank == 0:
            torch.save(probe.state_dict(), "preempted.pt")
        dist.barrier()
        sys.exit(128 + signum)

    signal.signal(signal.SIGTERM, preempted)
    rng = np.random.RandomState(rank)
    for _ in range(14):
        feats = torch.tensor(rng.randn(9, 12), dtype=torch.float32)
        opt.zero_grad()
        torch.nn.functional.cross_entropy(probe(feats), feats[:, :3].argmax(1)).backward()
        for p in probe.parameters():
            dist.all_reduce(p.grad)
            p.grad.div_(nprocs)
        opt.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
