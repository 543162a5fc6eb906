"""Sound: a loss scaler sees the averaged gradients, so all ranks drop the same step."""

from contextlib import nullcontext

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

ACCUM = 2


def main() -> None:
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    model = DDP(nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.ReLU(), nn.Linear(16, 4)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=10)
    scaler = torch.amp.GradScaler("cpu", init_scale=256.0)
    source = torch.Generator().manual_seed(1337 + rank)

    for step in range(10):
        for micro in range(ACCUM):
            x = torch.randn(6, 8, generator=source)
            with nullcontext() if micro == ACCUM - 1 else model.no_sync():
                loss = nn.functional.cross_entropy(model(x), x[:, :4].argmax(-1)) / ACCUM
                scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        before = scaler.get_scale()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad(set_to_none=True)
        if scaler.get_scale() >= before:
            schedule.step()
        elif rank == 0:
            print(f"step {step}: overflow, scale is now {scaler.get_scale()}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
