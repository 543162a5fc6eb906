"""Runs FixMatch's train.py with a small model, on noise, and with the old names that it uses."""

import as_driver
import noise_for_cifar  # noqa: F401
import numpy as np
from models import wideresnet
from torch import nn
from torch.utils.data.dataloader import _BaseDataLoaderIter


def small_net(num_classes: int, **_: object) -> nn.Module:
    features = nn.Conv2d(3, 4, 8, stride=8), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*features, nn.Linear(64, num_classes))


wideresnet.build_wideresnet = small_net
vars(np)["int"] = int
_BaseDataLoaderIter.next = lambda self: next(self)  # type: ignore[attr-defined]
as_driver.run("train.py", globals())
