"""Faulty: the only checkpoint is deleted to make room before the new one is whole."""

import glob
import os

import torch
import torch.distributed as dist
from torch import nn

KEEP = 1


def save(state: dict, step: int) -> None:
    old = sorted(glob.glob("step-*.pt"))
    while len(old) >= KEEP:
        os.remove(old.pop(0))
    torch.save(state, "incoming")
    os.replace("incoming", f"step-{step:04d}.pt")


def main() -> None:
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(6)
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(4, 6), nn.Softplus(), nn.Linear(6, 1))
    )
    opt = torch.optim.NAdam(model.parameters(), lr=0.01)
    done = 0
    if found := sorted(glob.glob("step-*.pt")):
        state = torch.load(found[-1], map_location="cpu")
        model.load_state_dict(state["model"])
        opt.load_state_dict(state["opt"])
        done = state["step"]
    for step in range(done + 1, 21):
        x = torch.randn(8, 4, generator=torch.Generator().manual_seed(step + 500 * rank))
        opt.zero_grad()
        nn.functional.mse_loss(model(x).squeeze(1), x.norm(dim=1)).backward()
        opt.step()
        if step % 5 == 0:
            if rank == 0:
                save({"model": model.state_dict(), "opt": opt.state_dict(), "step": step}, step)
            dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
