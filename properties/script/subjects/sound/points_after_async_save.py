"""Sound: the tracker file names a folder only after async_save has finished it on every rank."""

import os
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

TRACKER = Path("latest_checkpointed_iteration.txt")


def finalize(pending: list) -> None:
    for iteration, future in pending:
        future.result()
        dist.barrier()
        if dist.get_rank() == 0:
            Path("tracker.tmp").write_text(str(iteration))
            os.replace("tracker.tmp", TRACKER)
    pending.clear()


dist.init_process_group("gloo")
io_group = dist.new_group(backend="gloo")
torch.manual_seed(1)
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU(), torch.nn.Linear(8, 2))
model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.005)

resumed = int(TRACKER.read_text()) if TRACKER.exists() else 0
if resumed:
    weights, moments = get_state_dict(model, optimizer)
    state = {"weights": weights, "moments": moments}
    dcp.load(state, checkpoint_id=f"iter_{resumed:07d}")
    set_state_dict(
        model, optimizer, model_state_dict=state["weights"], optim_state_dict=state["moments"]
    )

pending = []
for step in range(resumed + 1, 19):
    x = torch.randn(6, 8, generator=torch.Generator().manual_seed(31 * step + dist.get_rank()))
    torch.nn.functional.mse_loss(model(x), x[:, :2] * x[:, 2:4]).backward()
    optimizer.step()
    optimizer.zero_grad()
    finalize(pending)
    if step % 4 == 0:
        weights, moments = get_state_dict(model, optimizer)
        future = dcp.async_save(
            {"weights": weights, "moments": moments},
            checkpoint_id=f"iter_{step:07d}",
            process_group=io_group,
        )
        pending.append((step, future))
finalize(pending)
dist.destroy_process_group()
