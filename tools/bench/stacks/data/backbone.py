"""Puts random weights where torchvision looks for a model's download."""

import sys
from pathlib import Path

import torch
from torchvision import models

name = sys.argv[1]
target = Path(
    torch.hub.get_dir(), "checkpoints", Path(models.get_model_weights(name).DEFAULT.url).name
)
target.parent.mkdir(parents=True, exist_ok=True)
torch.manual_seed(0)
torch.save(models.get_model(name).state_dict(), target)
