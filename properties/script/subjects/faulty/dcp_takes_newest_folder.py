"""Faulty: a restart takes the newest folder, whether or not async_save had finished it."""

import os

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

dist.init_process_group("gloo")
io_group = dist.new_group(backend="gloo")
torch.manual_seed(1)
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU(), torch.nn.Linear(8, 2))
model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.005)

os.makedirs("saves", exist_ok=True)
resumed = max(map(int, os.listdir("saves")), default=0)
if resumed:
    weights, moments = get_state_dict(model, optimizer)
    state = {"weights": weights, "moments": moments}
    dcp.load(state, checkpoint_id=f"saves/{resumed}")
    set_state_dict(
        model, optimizer, model_state_dict=state["weights"], optim_state_dict=state["moments"]
    )

pending = None
for step in range(resumed + 1, 17):
    x = torch.randn(6, 8, generator=torch.Generator().manual_seed(31 * step + dist.get_rank()))
    torch.nn.functional.mse_loss(model(x), x[:, :2] * x[:, 2:4]).backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 4 == 0:
        if pending is not None:
            pending.result()
        weights, moments = get_state_dict(model, optimizer)
        pending = dcp.async_save(
            {"weights": weights, "moments": moments},
            checkpoint_id=f"saves/{step}",
            process_group=io_group,
        )
if pending is not None:
    pending.result()
dist.barrier()
dist.destroy_process_group()
