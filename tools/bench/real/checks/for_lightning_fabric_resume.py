"""A training loop under Fabric that saves after each epoch, and goes on from what it saved."""

import os
from pathlib import Path

import torch
from lightning_fabric import Fabric
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

devices = int(os.environ["LOCAL_WORLD_SIZE"])
nodes = int(os.environ["WORLD_SIZE"]) // devices
fabric = Fabric(accelerator="cpu", strategy="ddp", devices=devices, num_nodes=nodes)
fabric.launch()
fabric.seed_everything(0)
dataset = TensorDataset(torch.randn(32, 4), torch.randn(32, 1))
sampler: DistributedSampler[int] = DistributedSampler(dataset)
loader = DataLoader(dataset, 4, sampler=sampler)
layer = torch.nn.Linear(4, 1)
adamw = torch.optim.AdamW(layer.parameters(), lr=0.1)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adamw, 4 * len(loader))
model, optimizer = fabric.setup(layer, adamw)

last, unfinished = Path("last.ckpt"), Path("unfinished.ckpt")
state = {"model": model, "optimizer": optimizer}
start = 0
if last.exists():
    saved = fabric.load(last, state)
    schedule.load_state_dict(saved["schedule"])
    start = saved["epochs"]

for epoch in range(start, 4):
    sampler.set_epoch(epoch)
    for x, y in loader:
        optimizer.zero_grad()
        fabric.backward(torch.nn.functional.mse_loss(model(x), y))
        optimizer.step()
        schedule.step()
    fabric.save(unfinished, state | {"schedule": schedule.state_dict(), "epochs": epoch + 1})
    if fabric.is_global_zero:
        unfinished.replace(last)
    fabric.barrier()
