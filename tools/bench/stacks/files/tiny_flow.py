"""Runs Flow Matching's example for images with a small U-Net, and without Inception's weights."""

import importlib
import sys

import as_driver
import torch
from torchmetrics.image import fid


class NoDistance(torch.nn.Module):
    """The script feeds the metric even if it is not asked to compute it."""

    def __init__(self, normalize: bool) -> None:
        super().__init__()

    def update(self, images: torch.Tensor, real: bool) -> None:
        pass


fid.FrechetInceptionDistance = NoDistance
sys.path.insert(0, "examples/image")
importlib.import_module("models.model_configs").MODEL_CONFIGS["imagenet"].update(
    model_channels=32, num_res_blocks=1, channel_mult=[1], num_classes=2, num_head_channels=32
)
as_driver.run("examples/image/train.py", globals())
