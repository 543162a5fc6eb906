"""Trains for 16 iterations with mmengine's Runner, which goes on from its last checkpoint."""

import os
import sys
from typing import Any

import setuptools  # noqa: F401 (it supplies distutils, which these releases import)
import torch
import torch.distributed as dist
from torch import Tensor

# These releases predate torch's `weights_only` default, and torch's own Adafactor, whose name
# clashes with the one that they would take from transformers.
os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
sys.modules["transformers"] = None  # type: ignore[assignment]

from mmengine.model import BaseModel, MMDistributedDataParallel  # noqa: E402
from mmengine.runner import Runner  # noqa: E402


class Regression(BaseModel):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def forward(self, x: Tensor, y: Tensor, mode: str) -> dict[str, Any]:
        return {"loss": torch.nn.functional.mse_loss(self.layer(x), y)}


# The Runner would ask for a GPU if it made the group and the wrapper itself.
dist.init_process_group("gloo")
torch.manual_seed(0)
Runner(
    model=MMDistributedDataParallel(module=Regression()),
    work_dir="run",
    train_dataloader={
        "dataset": [{"x": row[:4], "y": row[4:]} for row in torch.randn(64, 5)],
        "sampler": {"type": "InfiniteSampler", "shuffle": True},
        "collate_fn": {"type": "default_collate"},
        "batch_size": 2,
    },
    train_cfg={"by_epoch": False, "max_iters": 16},
    optim_wrapper={"optimizer": {"type": "AdamW", "lr": 0.1}},
    param_scheduler={"type": "ExponentialLR", "gamma": 0.9, "by_epoch": False},
    default_hooks={"checkpoint": {"type": "CheckpointHook", "interval": 4, "by_epoch": False}},
    launcher="pytorch",
    randomness={"seed": 0},
    resume=True,
).train()
