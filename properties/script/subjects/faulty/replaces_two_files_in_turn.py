"""Faulty: the weights and the optimizer are replaced in turn, and a crash between mixes steps."""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn


def atomic_save(obj: object, name: str) -> None:
    with open(f"{name}.tmp", "wb") as f:
        torch.save(obj, f)
        f.flush()
        os.fsync(f.fileno())
    os.replace(f"{name}.tmp", name)


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(12)
    model = nn.Sequential(nn.Linear(6, 10), nn.ReLU(), nn.Linear(10, 4))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    start = 0
    if os.path.exists("weights.bin") and os.path.exists("optimizer.bin"):
        model.load_state_dict(torch.load("weights.bin", map_location="cpu"))
        extra = torch.load("optimizer.bin", map_location="cpu")
        optimizer.load_state_dict(extra["state"])
        start = extra["step"]
    wrapped = nn.parallel.DistributedDataParallel(model)

    for step in range(start, 20):
        torch.manual_seed(step * dist.get_world_size() + dist.get_rank() + 50)
        x = torch.randn(8, 6)
        optimizer.zero_grad()
        F.cross_entropy(wrapped(x), x[:, :4].argmin(1)).backward()
        optimizer.step()
        if step % 5 == 4:
            if dist.get_rank() == 0:
                atomic_save(model.state_dict(), "weights.bin")
                atomic_save({"state": optimizer.state_dict(), "step": step + 1}, "optimizer.bin")
            dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
