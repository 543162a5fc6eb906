"""Runs a script with noise for CIFAR-10, whose files must have the real checksums.

ResNet-50, which the script may name with no way to choose another, becomes a net of two layers.
"""

import runpy
import sys
from collections.abc import Callable

import torch
import torchvision
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import Dataset


class Noise(Dataset[tuple[Tensor, int]]):
    def __init__(
        self, root: str, train: bool, download: bool, transform: Callable[[object], Tensor]
    ) -> None:
        generator = torch.Generator().manual_seed(int(train))
        shape = (128 if train else 64, 32, 32, 3)
        self.images = torch.randint(256, shape, dtype=torch.uint8, generator=generator).numpy()
        self.transform = transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[index])), int(index) % 10


def small_net() -> nn.Module:
    features = nn.Conv2d(3, 4, 8, stride=8), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*features, nn.Linear(64, 10))


torchvision.datasets.CIFAR10 = Noise
torchvision.models.resnet50 = small_net
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
