"""Sound: all ranks fill Python's bytecode cache and torch's hub cache at once."""

import importlib
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

os.environ["TORCH_HOME"] = "torch_home"
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)
if rank == 0:
    Path("run_settings.py").write_text("LEARNING_RATE = 0.1\n")
    torch.save(nn.Linear(4, 1).state_dict(), "pretrained.pt")
dist.barrier()

sys.path.insert(0, os.getcwd())
importlib.invalidate_caches()
settings = importlib.import_module("run_settings")
url = Path("pretrained.pt").resolve().as_uri()
net = nn.Linear(4, 1)
net.load_state_dict(torch.hub.load_state_dict_from_url(url, map_location="cpu", progress=False))
model = DDP(net)
optimizer = torch.optim.SGD(model.parameters(), lr=settings.LEARNING_RATE)

for _ in range(3):
    x, y = torch.randn(8, 4), torch.randn(8, 1)
    optimizer.zero_grad()
    F.mse_loss(model(x), y).backward()
    optimizer.step()

dist.destroy_process_group()
