"""Importing this replaces torchvision's ResNets by one convolution each."""

from functools import partial

import torchvision
from torch import nn


class Encoder(nn.Sequential):
    def __init__(self, width: int, **_: object) -> None:
        features = nn.Conv2d(3, 8, 8, stride=8), nn.BatchNorm2d(8), nn.ReLU()
        pooled = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, width)
        super().__init__(*features, *pooled)
        self.fc = nn.Linear(width, 2)


torchvision.models.resnet18 = partial(Encoder, 16)
torchvision.models.resnet50 = partial(Encoder, 2048)
