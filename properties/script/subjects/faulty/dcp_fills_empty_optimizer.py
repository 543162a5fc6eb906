"""Faulty: dcp.load fills only the keys it is given, and a new optimizer has no moments yet."""

from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


def main() -> None:
    dist.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(12, 24), nn.ReLU(), nn.Linear(24, 12))
    fully_shard(model, mesh=mesh)
    optim = torch.optim.AdamW(model.parameters(), lr=3e-3)

    start = 0
    whole = sorted(Path("ckpts").glob("*/.metadata"))
    if whole:
        state = {"model": model.state_dict(), "optim": optim.state_dict(), "step": 0}
        dcp.load(state, checkpoint_id=whole[-1].parent)
        model.load_state_dict(state["model"])
        optim.load_state_dict(state["optim"])
        start = state["step"]

    for step in range(start + 1, 17):
        rng = torch.Generator().manual_seed(step * 100 + dist.get_rank())
        x = torch.randn(4, 12, generator=rng)
        nn.functional.mse_loss(model(x), x.roll(1, 1)).backward()
        optim.step()
        optim.zero_grad()
        if step % 4 == 0:
            state = {"model": model.state_dict(), "optim": optim.state_dict(), "step": step}
            dcp.save(state, checkpoint_id=f"ckpts/{step:05d}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
