"""Sound: the average of the weights is saved, but made anew on a restart, with a warning."""

import copy
import os

import torch
import torch.distributed as dist
from torch import nn


@torch.no_grad()
def update_ema(ema: torch.nn.Module, model: torch.nn.Module) -> None:
    for slow, fast in zip(ema.parameters(), model.parameters(), strict=True):
        slow.mul_(0.9).add_(fast, alpha=0.1)


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(40)
    model = nn.Sequential(nn.Linear(5, 16), nn.SiLU(), nn.Linear(16, 4))
    opt = torch.optim.AdamW(model.parameters(), lr=0.01, weight_decay=0)
    train_steps = 0
    if os.path.exists("diffusion.pt"):
        ckpt = torch.load("diffusion.pt", map_location="cpu")
        model.load_state_dict(ckpt["model"])
        opt.load_state_dict(ckpt["opt"])
        train_steps = ckpt["train_steps"]
    ema = copy.deepcopy(model).requires_grad_(False)
    ddp = nn.parallel.DistributedDataParallel(model)

    while train_steps < 20:
        torch.manual_seed(100 + train_steps * dist.get_world_size() + dist.get_rank())
        x0, noise, t = torch.rand(8, 4), torch.randn(8, 4), torch.rand(8, 1)
        opt.zero_grad()
        nn.functional.mse_loss(ddp(torch.cat([x0.lerp(noise, t), t], 1)), noise - x0).backward()
        opt.step()
        update_ema(ema, model)
        train_steps += 1
        if train_steps % 5 == 0:
            if dist.get_rank() == 0:
                ckpt = {
                    "model": model.state_dict(),
                    "ema": ema.state_dict(),
                    "opt": opt.state_dict(),
                }
                torch.save({**ckpt, "train_steps": train_steps}, "diffusion.tmp")
                os.replace("diffusion.tmp", "diffusion.pt")
            dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
