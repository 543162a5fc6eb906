"""Sound: accumulates gradients, and restores the loss scale, the average and a chained schedule."""

import contextlib
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.optim import lr_scheduler, swa_utils

MICRO, UPDATES = 2, 16


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(5)
    core = nn.Sequential(nn.Linear(5, 10), nn.GELU(), nn.Linear(10, 5))
    ema = swa_utils.AveragedModel(core, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.9))
    model = nn.parallel.DistributedDataParallel(core)
    opt = torch.optim.AdamW(model.parameters(), lr=0.01)
    phases = [
        lr_scheduler.LinearLR(opt, 0.1, total_iters=5),
        lr_scheduler.CosineAnnealingLR(opt, 11),
    ]
    schedule = lr_scheduler.SequentialLR(opt, phases, milestones=[5])
    scaler = torch.amp.GradScaler("cpu", init_scale=64.0, growth_interval=3)
    stateful = {"core": core, "ema": ema, "opt": opt, "schedule": schedule, "scaler": scaler}
    first = 0
    if os.path.exists("all.pt"):
        stored = torch.load("all.pt", map_location="cpu")
        for key, thing in stateful.items():
            thing.load_state_dict(stored[key])
        first = stored["updates"]

    for update in range(first, UPDATES):
        g = torch.Generator().manual_seed(update * 1009 + dist.get_rank())
        for i, x in enumerate(torch.randn(MICRO, 4, 5, generator=g)):
            with model.no_sync() if i < MICRO - 1 else contextlib.nullcontext():
                scaler.scale(nn.functional.mse_loss(model(x), x.sort().values) / MICRO).backward()
        scaler.unscale_(opt)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(opt)
        scaler.update()
        opt.zero_grad()
        schedule.step()
        ema.update_parameters(core)
        if update % 4 == 3 and dist.get_rank() == 0:
            stored = {key: thing.state_dict() for key, thing in stateful.items()}
            torch.save({**stored, "updates": update + 1}, "all.pt.0")
            os.replace("all.pt.0", "all.pt")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
